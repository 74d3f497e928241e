//! A real terminal, with a shell in it.

use crate::tools::require;
use crate::world::{World, until};

pub struct Tmux<'a>(&'a World);

impl<'a> Tmux<'a> {
    pub fn new(world: &'a World) -> Self {
        require("tmux");
        let tmux = Self(world);
        tmux.run(&[
            "-f",
            "/dev/null",
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "30",
            "PS1='ready> ' bash --norc",
        ]);
        tmux.expect("ready>");
        tmux
    }

    pub fn run(&self, args: &[&str]) -> String {
        let socket = self.0.scratch().join("tmux");
        self.0
            .spawn(&[&["tmux", "-u", "-S", socket.to_str().unwrap()], args].concat())
            .finish()
            .stdout
    }

    pub fn keys(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn expect(&self, text: &str) {
        until(text, || self.run(&["capture-pane", "-pJ"]).contains(text).then_some(()));
    }

    /// Its cells with their colours, its cursor and its modes.
    pub fn state(&self) -> String {
        let modes = "#{cursor_x} #{cursor_y} #{cursor_flag} #{alternate_on} #{keypad_flag} \
            #{mouse_any_flag} #{history_size}";
        // tmux has more than one way to spell the same cells.
        let mut cells = vt100::Parser::new(40.try_into().unwrap(), 100.try_into().unwrap(), 0);
        cells.process(self.run(&["capture-pane", "-pe"]).replace('\n', "\r\n").as_bytes());
        cells.screen().contents_formatted() + &self.run(&["display", "-p", modes])
    }

    /// Waits until a prompt takes keys, which is when they light up.
    pub fn await_prompt(&self) {
        until("a prompt", || {
            self.run(&["capture-pane", "-pe"]).contains("\x1b[36my").then_some(())
        });
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run(&["capture-pane", "-p"]));
        }
        self.run(&["kill-server"]);
    }
}
