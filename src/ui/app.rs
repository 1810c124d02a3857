//! The view's state, and the routing of events to the parts that handle them.

use std::{
    collections::HashMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use crossterm::event::{Event, KeyEventKind};
use ratatui::layout::Rect;

use super::{
    action::{Action, Keymap},
    alarm::Alarm,
    content::Cache,
    guard::Guard,
    input::Search,
    overlay::{Field, Overlay, Purpose, Spot},
    theme::{Ink, Theme},
    view::{Pane, Subject, View},
};
use crate::{
    runtime::{Handle, Mode, Previews, Scene, Want, WhatIf},
    session::{BlockIx, CallIx, Flagged, Phase},
};

const TOAST_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct Look {
    pub theme: Theme,
    pub keys: Keymap,
    /// The interpreter for previews, if the config names one.
    pub python: Option<String>,
}

/// What the app needs the terminal, or the command that opened it, to do.
#[derive(Debug, Clone, PartialEq)]
pub enum Request {
    Quit,
    Suspend,
    Copy(String),
    Ring(String),
    /// Let the operator change this in `$EDITOR`, then call [`App::edited_outside`].
    EditOutside(String),
    /// Show a subagent's log, then come back.
    Enter(PathBuf),
    Fork(BlockIx),
}

pub struct App {
    pub requests: Vec<Request>,
    /// It was opened from another screen, which Esc goes back to.
    pub is_nested: bool,
    /// Shown for as long as the screen is.
    pub notice: Option<String>,
    pub(super) look: Look,
    pub(super) view: View,
    pub(super) overlay: Option<Overlay>,
    pub(super) guard: Guard,
    pub(super) cache: Cache,
    pub(super) search: Option<Search>,
    pub(super) previews: Previews,
    pub(super) previews_on: bool,
    /// In a replay, the results being tried on each code block.
    pub(super) what_if: HashMap<CallIx, WhatIf>,
    pub(super) toast: Option<(String, Ink, Instant)>,
    /// Where each pane's content was last drawn.
    pub(super) areas: Vec<(Pane, Rect)>,
    /// The same, for what can be clicked in the overlay. Earlier ones lie on top.
    pub(super) spots: Vec<(Spot, Rect)>,
    /// Quitting has been asked about once.
    pub(super) asked_to_quit: bool,
    /// A decision picked from the help, which Enter then makes.
    pub(super) chosen: Option<Action>,
    /// The call whose subagent is being read.
    pub(super) came_from: Option<BlockIx>,
    pub(super) now: Instant,
    alarm: Alarm,
    epoch: u32,
    findings_seen: usize,
}

impl App {
    pub fn new(look: Look, scene: &Scene, now: Instant) -> Self {
        let session = scene.session;
        let follow = !matches!(scene.mode, Mode::Replay(_, playback) if !playback.following && playback.step.is_none());
        let thread = session.thread(crate::engine::MAIN);
        let awaits_prompt = matches!(scene.mode, Mode::Live)
            && thread.phase == Phase::Idle
            && thread.queued.is_empty()
            && thread.head.is_none();
        // Code from a log runs only when asked.
        let is_foreign = thread.pending.iter().any(|&call| session.gates.get(call).is_some_and(|gate| gate.foreign));
        Self {
            requests: Vec::new(),
            previews: Previews::new(look.python.clone()),
            previews_on: !scene.is_replay() && !is_foreign,
            look,
            view: View { follow, focus: if follow { Pane::Main } else { Pane::Conversation }, ..View::default() },
            overlay: awaits_prompt.then(|| Overlay::Field(Field::new(Purpose::Message, ""))),
            guard: Guard::default(),
            cache: Cache::default(),
            search: None,
            what_if: HashMap::new(),
            toast: None,
            areas: Vec::new(),
            spots: Vec::new(),
            asked_to_quit: false,
            chosen: None,
            came_from: None,
            is_nested: false,
            notice: None,
            now,
            alarm: Alarm::default(),
            epoch: scene.epoch,
            findings_seen: session.findings.len(),
        }
    }

    pub fn start_message(&mut self, text: &str) {
        self.overlay = Some(Overlay::Field(Field::new(Purpose::Message, text)));
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.toast = Some((text.into(), Ink::Warning, self.now + TOAST_TIME));
    }

    pub(super) fn tell(&mut self, text: impl Into<String>) {
        self.toast = Some((text.into(), Ink::Ok, self.now + TOAST_TIME));
    }

    pub fn handle(&mut self, event: Event, handle: &mut dyn Handle, now: Instant) {
        self.now = now;
        self.sync(&handle.scene());
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.press(key, handle),
            Event::Paste(text) => {
                // Outside a field, a paste is dropped.
                if let Some(Overlay::Field(field)) = &mut self.overlay {
                    field.paste(&text);
                }
            }
            Event::Mouse(mouse) => self.point(mouse, &handle.scene()),
            _ => {}
        }
    }

    /// Does what time has brought. Call it only when no input is left unread.
    pub fn tick(&mut self, handle: &mut dyn Handle, now: Instant) {
        self.now = now;
        if let Some((action, target)) = self.guard.tick(now) {
            self.confirm(action, target, handle);
        }
        self.toast.take_if(|(.., until)| *until <= now);
        self.requests.extend(self.alarm.check(&handle.scene(), self.guard.idle_for(now)).map(Request::Ring));
    }

    /// When the screen next changes by itself.
    pub fn next_wake(&self, scene: &Scene) -> Option<Instant> {
        let speed = match scene.mode {
            Mode::Replay(_, playback) if playback.playing => Some(playback.speed),
            Mode::Replay(_, playback) => (playback.following && playback.step.is_none()).then_some(1.0),
            Mode::Live | Mode::Proxy { .. } => Some(1.0),
        };
        let session = scene.session;
        let threads = [Some(self.view.thread), session.gates.next_waiting(None).map(|call| session.thread_of(call))];
        let ends = threads.into_iter().flatten().flat_map(|thread| {
            let (clocks, phase) = (session.clocks(thread), session.thread(thread).phase);
            [
                clocks.answer_window.map(|(_, end)| end),
                clocks.container_expires,
                if let Phase::Retrying { at } = phase { Some(at) } else { None },
            ]
        });
        // Only the first clock that is running sets the beat, so that there is one frame a second.
        let left = ends.flatten().filter_map(|end| Some(end.since(scene.now?))).find(|left| !left.is_zero());
        let beat = left.zip(speed).map(|(left, speed)| {
            Duration::from_millis(u64::from(left.subsec_millis() + 999) % 1000 + 1).div_f64(speed)
        });
        [beat.map(|beat| self.now + beat), self.guard.next_wake(), self.toast.as_ref().map(|(.., until)| *until)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Brings the view up to date with the session.
    pub(super) fn sync(&mut self, scene: &Scene) {
        let session = scene.session;
        if std::mem::replace(&mut self.epoch, scene.epoch) != scene.epoch {
            self.view = View {
                follow: self.view.follow,
                moved: true,
                focus: self.view.focus,
                thread: self.view.thread,
                ..View::default()
            };
            self.cache.clear();
            self.what_if.clear();
            (self.overlay, self.came_from) = (None, None);
            self.search.iter_mut().for_each(|search| search.at = None);
        }
        let new_findings = session
            .findings
            .get(std::mem::replace(&mut self.findings_seen, session.findings.len())..)
            .unwrap_or_default();
        if let Some(block) =
            new_findings.iter().find_map(Flagged::error_block).filter(|_| !scene.is_replay() && self.overlay.is_none())
        {
            self.view.stop_following();
            self.view.reveal(session, block);
        }
        // What is being typed about must stay in view.
        if !self.overlay.as_ref().is_some_and(Overlay::is_about_selection) {
            self.view.sync(scene);
        }
        self.resume_search(scene);
    }

    /// The preview that belongs on screen, with what is being typed put in.
    pub(super) fn wanted_preview(&self, scene: &Scene) -> Option<Want> {
        let session = scene.session;
        let Subject::Code(code) = self.view.subject(session) else { return None };
        let is_paused =
            session.calls[code].result.is_none() && !session.children(code).is_empty() && !session.is_left_out(code);
        if !self.previews_on || !(is_paused || scene.is_replay()) {
            return None;
        }
        let mut what_if = self.what_if.get(&code).cloned().unwrap_or_default();
        if let Some(Overlay::Field(field)) = &self.overlay {
            field.put_into(&mut what_if, session);
        }
        Some(Want::new(session, scene.epoch, code, what_if))
    }

    /// Starts the work that the last frame showed a need for. Returns whether to draw again at once.
    pub fn start_background_work(&mut self, scene: &Scene) -> bool {
        self.wanted_preview(scene).is_some_and(|want| self.previews.request(scene.session, want))
    }

    /// Waits for colours or a preview.
    pub async fn background_work(&mut self) {
        tokio::select! {
            () = self.cache.colours.arrived() => {}
            () = self.previews.arrived() => {}
        }
    }
}
