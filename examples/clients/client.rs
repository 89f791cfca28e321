//! A client of `agent-tui serve jsonl`: one turn, with its cards put to you, and then the offer to undo it.
//!     rustc --edition 2021 client.rs && ./client PROMPT [OPTION...]
//! In a crate, serde_json takes the place of `Json`, `parse` and `quote`.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::iter::Peekable;
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::str::Chars;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// A number, `true`, `false` and `null` are kept as their text.
enum Json {
    Text(String),
    List(Vec<Json>),
    Object(HashMap<String, Json>),
}

impl Json {
    fn get(&self, key: &str) -> Option<&Json> {
        if let Json::Object(members) = self { members.get(key) } else { None }
    }

    fn text(&self, key: &str) -> &str {
        if let Some(Json::Text(text)) = self.get(key) { text } else { "" }
    }

    fn list(&self, key: &str) -> &[Json] {
        if let Some(Json::List(items)) = self.get(key) { items } else { &[] }
    }
}

/// For the server's output, which is valid JSON in ASCII, so separators are skipped unchecked.
fn parse(rest: &mut Peekable<Chars>) -> Option<Json> {
    let closes = |rest: &mut Peekable<Chars>, end: char| {
        while rest.next_if(|c| " ,:".contains(*c)).is_some() {}
        rest.next_if_eq(&end).is_some()
    };
    if closes(rest, '"') {
        let mut units = Vec::new();
        loop {
            units.push(match rest.next()? {
                '"' => return Some(Json::Text(String::from_utf16_lossy(&units))),
                '\\' => match rest.next()? {
                    'u' => u16::from_str_radix(&rest.take(4).collect::<String>(), 16).ok()?,
                    c => "btn_fr".find(c).map_or(c as u16, |at| 8 + at as u16),
                },
                c => c as u16,
            });
        }
    }
    match rest.next()? {
        '[' => {
            let mut items = Vec::new();
            while !closes(rest, ']') {
                items.push(parse(rest)?);
            }
            Some(Json::List(items))
        }
        '{' => {
            let mut members = HashMap::new();
            while !closes(rest, '}') {
                let Json::Text(key) = parse(rest)? else { return None };
                members.insert(key, parse(rest)?);
            }
            Some(Json::Object(members))
        }
        first => {
            let others = std::iter::from_fn(|| rest.next_if(|c| !" ,]}".contains(*c)));
            Some(Json::Text(std::iter::once(first).chain(others).collect()))
        }
    }
}

fn quote(text: &str) -> String {
    let escape = |c: char| if c < ' ' || c == '"' || c == '\\' { format!("\\u{:04x}", c as u32) } else { c.into() };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

struct Session {
    server: Child,
    output: BufReader<ChildStdout>,
    requests: u32,
}

impl Session {
    fn open(options: impl Iterator<Item = String>) -> Result<Session> {
        let mut command = Command::new("agent-tui");
        command.args(["serve", "jsonl"]).args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn()?;
        let output = BufReader::new(server.stdout.take().ok_or("There is no pipe.")?);
        Ok(Session { server, output, requests: 0 })
    }

    /// A failure is ignored, since a server that has gone is noticed on reading.
    fn send(&mut self, fields: &[(&str, &str)]) {
        let members: Vec<_> = fields.iter().map(|(key, value)| format!("{}:{}", quote(key), quote(value))).collect();
        if let Some(input) = &mut self.server.stdin {
            let _ = writeln!(input, "{{{}}}", members.join(","));
        }
    }

    /// Sends a request, and hands on events until it is finished.
    fn request(&mut self, fields: &[(&str, &str)], mut handle: impl FnMut(&mut Session, &Json)) -> Result<()> {
        self.requests += 1;
        let name = self.requests.to_string();
        self.send(&[fields, &[("ref", &name)]].concat());
        loop {
            let mut line = String::new();
            self.output.read_line(&mut line)?;
            let event = parse(&mut line.chars().peekable()).ok_or("The server has gone.")?;
            match event.text("type") {
                "error" => return Err(event.text("message").into()),
                "ok" if event.text("ref") == name => return Ok(()),
                _ => handle(self, &event),
            }
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.send(&[("type", "cancel")]);
        drop(self.server.stdin.take());
        let _ = io::copy(&mut self.output, &mut io::sink());
        let _ = self.server.wait();
    }
}

fn show(text: &str) {
    print!("{text}");
    let _ = io::stdout().flush();
}

fn confirm(question: &str) -> bool {
    show(&format!("{question} [y/N] "));
    io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim() == "y"))
}

fn converse() -> Result<bool> {
    let prompt = std::env::args().nth(1).unwrap_or_default();
    let mut session = Session::open(std::env::args().skip(2))?;
    let mut clean = false;
    let mut handle = |session: &mut Session, event: &Json| match event.text("type") {
        "text" => show(event.text("delta")),
        "notice" => eprintln!("{}", event.text("text")),
        "card" => {
            // Quoted, so that a control character cannot hide part of what is approved.
            let parts = ["title", "command", "detail", "diff", "undo"].map(|key| event.text(key));
            let parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|part| format!("{part:?}")).collect();
            let yes = event.list("options").is_empty() && confirm(&parts.join("\n"));
            let choice = if yes { "approve" } else { "decline" };
            session.send(&[("type", "answer"), ("card", event.text("id")), ("choice", choice)]);
        }
        "done" => {
            let output = event.get("usage").map_or("", |usage| usage.text("output"));
            println!("\n[{}, {output} tokens out] {}", event.text("stop"), event.text("detail"));
            clean = event.text("stop") == "end";
        }
        "reverted" => {
            println!("{}", event.text("headline"));
            event.list("lines").iter().for_each(|line| println!("{}", line.text("text")));
            clean &= event.text("complete") == "true";
        }
        _ => {}
    };
    session.request(&[("type", "prompt"), ("text", &prompt)], &mut handle)?;
    if confirm("Undo the last changes?") {
        session.request(&[("type", "undo")], &mut handle)?;
    }
    Ok(clean)
}

fn main() -> ExitCode {
    match converse() {
        Ok(true) => return ExitCode::SUCCESS,
        Ok(false) => {}
        Err(error) => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}
