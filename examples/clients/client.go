// A client of `agent-tui serve jsonl`: one turn, with its cards put to you, and then the offer to undo it.
//
//	go run client.go PROMPT [OPTION...]
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

type Request map[string]any

// Event has the fields that this client uses, of all kinds of event.
type Event struct {
	Type, ID, Delta, Text, Message     string
	Title, Command, Detail, Diff, Undo string
	Stop, Headline                     string
	Ref                                int
	Complete                           bool
	Options                            []string
	Usage                              struct{ Output int }
	Lines                              []struct{ Text string }
}

type Session struct {
	server *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	ref    int
}

func Open(options []string) (*Session, error) {
	server := exec.Command("agent-tui", append([]string{"serve", "jsonl"}, options...)...)
	server.Stderr = os.Stderr
	input, err := server.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := server.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &Session{server: server, input: input, output: bufio.NewReader(output)}, server.Start()
}

// Send ignores a failure, since a server that has gone is noticed on reading.
func (s *Session) Send(request Request) {
	_ = json.NewEncoder(s.input).Encode(request)
}

// Do sends a request, and hands on events until it is finished.
func (s *Session) Do(request Request, handle func(Event)) error {
	s.ref++
	request["ref"] = s.ref
	s.Send(request)
	for {
		line, err := s.output.ReadBytes('\n') // a Scanner would give up on a long line
		if err != nil {
			return errors.New("The server has gone.")
		}
		var event Event
		var otherType *json.UnmarshalTypeError // a newer kind of event may use one of these names differently
		if err := json.Unmarshal(line, &event); err != nil && !errors.As(err, &otherType) {
			return err
		}
		switch {
		case event.Type == "error":
			return errors.New(event.Message)
		case event.Type == "ok" && event.Ref == s.ref:
			return nil
		}
		handle(event)
	}
}

func (s *Session) Close() {
	s.Send(Request{"type": "cancel"})
	s.input.Close()
	io.Copy(io.Discard, s.output)
	s.server.Wait()
}

var typed = bufio.NewReader(os.Stdin)

func confirm(question string) bool {
	fmt.Print(question, " [y/N] ")
	line, _ := typed.ReadString('\n')
	return strings.TrimSpace(line) == "y"
}

// describe quotes a card's parts, so that a control character cannot hide part of what is approved.
func describe(card Event) string {
	var parts []string
	for _, part := range []string{card.Title, card.Command, card.Detail, card.Diff, card.Undo} {
		if part != "" {
			parts = append(parts, fmt.Sprintf("%q", part))
		}
	}
	return strings.Join(parts, "\n")
}

func converse(prompt string, options []string) (clean bool, err error) {
	session, err := Open(options)
	if err != nil {
		return false, err
	}
	defer session.Close()
	handle := func(event Event) {
		switch event.Type {
		case "text":
			fmt.Print(event.Delta)
		case "notice":
			fmt.Fprintln(os.Stderr, event.Text)
		case "card":
			choice := "decline"
			if len(event.Options) == 0 && confirm(describe(event)) {
				choice = "approve"
			}
			session.Send(Request{"type": "answer", "card": event.ID, "choice": choice})
		case "done":
			fmt.Printf("\n[%s, %d tokens out] %s\n", event.Stop, event.Usage.Output, event.Detail)
			clean = event.Stop == "end"
		case "reverted":
			fmt.Println(event.Headline)
			for _, line := range event.Lines {
				fmt.Println(line.Text)
			}
			clean = clean && event.Complete
		}
	}
	err = session.Do(Request{"type": "prompt", "text": prompt}, handle)
	if err == nil && confirm("Undo the last changes?") {
		err = session.Do(Request{"type": "undo"}, handle)
	}
	return clean, err
}

func main() {
	arguments := os.Args[1:]
	if len(arguments) == 0 {
		arguments = []string{""}
	}
	clean, err := converse(arguments[0], arguments[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if err != nil || !clean {
		os.Exit(1)
	}
}
