# A client of `agent-tui serve jsonl`: one turn, with its cards put to you, and then the offer to undo it.
#     ruby client.rb PROMPT [OPTION...]
require "json"

class Session
  class Error < StandardError; end

  def initialize(options)
    @server = IO.popen(["agent-tui", "serve", "jsonl", *options], "r+")
    @ref = 0
  end

  def post(request)
    @server.puts(JSON.generate(request))
  rescue Errno::EPIPE
    nil # a server that has gone is noticed on reading
  end

  # Sends a request, and yields events until it is finished.
  def request(request)
    post(request.merge(ref: @ref += 1))
    @server.each_line do |line|
      event = JSON.parse(line, symbolize_names: true, max_nesting: false)
      raise Error, event[:message] if event[:type] == "error"
      return if event[:type] == "ok" && event[:ref] == @ref

      yield event
    end
    raise Error, "The server has gone."
  end

  def close
    post(type: "cancel")
    @server.close_write
    @server.read
    @server.close
  end
end

def confirm(question)
  print "#{question} [y/N] "
  $stdin.gets&.strip == "y"
end

# Returns whether all went well.
def run(session, request)
  clean = true
  session.request(request) do |event|
    case event[:type]
    when "text" then print event[:delta]
    when "notice" then warn event[:text]
    when "card"
      # Quoted, so that a control character cannot hide part of what is approved.
      parts = event.values_at(:title, :command, :detail, :diff, :undo).reject(&:empty?)
      yes = event[:options].empty? && confirm(parts.map(&:inspect).join("\n"))
      session.post(type: "answer", card: event[:id], choice: yes ? "approve" : "decline")
    when "done"
      puts "\n[#{event[:stop]}, #{event[:usage][:output]} tokens out] #{event[:detail]}"
      clean = event[:stop] == "end"
    when "reverted"
      puts event[:headline], *event[:lines].map { |line| line[:text] }
      clean = event[:complete]
    end
  end
  clean
end

$stdout.sync = true
begin
  session = Session.new(ARGV.drop(1))
  clean = run(session, type: "prompt", text: ARGV.fetch(0, ""))
  clean &= run(session, type: "undo") if confirm("Undo the last changes?")
  exit clean
rescue Session::Error, SystemCallError => e
  abort e.message
ensure
  session&.close
end
