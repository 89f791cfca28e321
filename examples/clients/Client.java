// A client of `agent-tui serve jsonl`: one turn, with its cards put to you, and then the offer to undo it.
//     java Client.java PROMPT [OPTION...]
// In a project, Jackson or Gson takes the place of `Parser` and `quote`.

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.Writer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

public class Client {
    /** For the server's output, which is valid JSON, so separators are skipped unchecked. */
    static class Parser {
        private final String line;
        private int at;

        Parser(String line) {
            this.line = line;
        }

        private boolean takes(char next) {
            while (" ,:".indexOf(line.charAt(at)) >= 0) at++;
            if (line.charAt(at) != next) return false;
            at++;
            return true;
        }

        /** A map, a list or a string. A number, true, false and null are kept as their text. */
        Object value() {
            if (takes('{')) {
                var members = new HashMap<Object, Object>();
                while (!takes('}')) members.put(value(), value());
                return members;
            }
            if (takes('[')) {
                var items = new ArrayList<Object>();
                while (!takes(']')) items.add(value());
                return items;
            }
            var text = new StringBuilder();
            if (!takes('"')) {
                while (" ,]}".indexOf(line.charAt(at)) < 0) text.append(line.charAt(at++));
                return text.toString();
            }
            for (char c; (c = line.charAt(at++)) != '"'; text.append(c)) {
                if (c != '\\') continue;
                c = line.charAt(at++);
                if (c == 'u') c = (char) Integer.parseInt(line, at, at += 4, 16);
                else if ("btnfr".indexOf(c) >= 0) c = "\b\t\n\f\r".charAt("btnfr".indexOf(c));
            }
            return text.toString();
        }
    }

    static String quote(Object text) {
        return text.toString().chars()
                .mapToObj(c -> c < ' ' || c > '~' || c == '"' || c == '\\' ? "\\u%04x".formatted(c) : "" + (char) c)
                .collect(Collectors.joining("", "\"", "\""));
    }

    static class Session implements AutoCloseable {
        private final Process server;
        private final PrintStream input;
        private final BufferedReader output;
        private int requests;

        Session(List<String> options) throws IOException {
            var command = Stream.concat(Stream.of("agent-tui", "serve", "jsonl"), options.stream()).toList();
            server = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
            input = new PrintStream(server.getOutputStream(), true, UTF_8);
            output = server.inputReader(UTF_8);
        }

        /** A failure is ignored, since a server that has gone is noticed on reading. */
        void send(Map<String, ?> request) {
            input.println(request.entrySet().stream()
                    .map(field -> quote(field.getKey()) + ":" + quote(field.getValue()))
                    .collect(Collectors.joining(",", "{", "}")));
        }

        /** Sends a request, and hands on events until it is finished. */
        void request(Map<String, String> request, Consumer<Map<?, ?>> handle) throws IOException {
            var named = new HashMap<>(request);
            named.put("ref", String.valueOf(++requests));
            send(named);
            for (String line; (line = output.readLine()) != null; ) {
                var event = (Map<?, ?>) new Parser(line).value();
                if (event.get("type").equals("error")) throw new IOException((String) event.get("message"));
                if (event.get("type").equals("ok") && event.get("ref").equals(named.get("ref"))) return;
                handle.accept(event);
            }
            throw new IOException("The server has gone.");
        }

        @Override
        public void close() throws IOException {
            send(Map.of("type", "cancel"));
            input.close();
            output.transferTo(Writer.nullWriter());
            server.onExit().join();
        }
    }

    static final BufferedReader typed = new BufferedReader(new InputStreamReader(System.in));
    static boolean clean;

    static boolean confirm(String question) {
        System.out.print(question + " [y/N] ");
        return typed.lines().findFirst().orElse("").strip().equals("y");
    }

    static void handle(Session session, Map<?, ?> event) {
        switch ((String) event.get("type")) {
            case "text" -> System.out.print(event.get("delta"));
            case "notice" -> System.err.println(event.get("text"));
            case "card" -> {
                // Quoted, so that a control character cannot hide part of what is approved.
                var question = Stream.of("title", "command", "detail", "diff", "undo").map(event::get)
                        .filter(part -> !part.equals("")).map(Client::quote).collect(Collectors.joining("\n"));
                var yes = ((List<?>) event.get("options")).isEmpty() && confirm(question);
                session.send(Map.of("type", "answer", "card", event.get("id"), "choice", yes ? "approve" : "decline"));
            }
            case "done" -> {
                var output = ((Map<?, ?>) event.get("usage")).get("output");
                System.out.printf("%n[%s, %s tokens out] %s%n", event.get("stop"), output, event.get("detail"));
                clean = event.get("stop").equals("end");
            }
            case "reverted" -> {
                System.out.println(event.get("headline"));
                for (var line : (List<?>) event.get("lines")) System.out.println(((Map<?, ?>) line).get("text"));
                clean &= event.get("complete").equals("true");
            }
            default -> { }
        }
    }

    public static void main(String[] arguments) {
        var prompt = arguments.length > 0 ? arguments[0] : "";
        try (var session = new Session(Stream.of(arguments).skip(1).toList())) {
            session.request(Map.of("type", "prompt", "text", prompt), event -> handle(session, event));
            if (confirm("Undo the last changes?")) {
                session.request(Map.of("type", "undo"), event -> handle(session, event));
            }
        } catch (IOException error) {
            System.err.println(error.getMessage());
            clean = false;
        }
        System.exit(clean ? 0 : 1);
    }
}
