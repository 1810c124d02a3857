//! Keys and the mouse: from an event to an action, and from an action to the code that does it.

mod copy;
mod decide;
mod find;
mod mouse;
mod navigate;
mod overlays;

use crossterm::event::KeyEvent;
pub use find::Search;

use super::{
    action::Action,
    app::{App, Request},
    guard::Press,
    overlay::{Field, Menu, Overlay, Page, Purpose},
    view::Pane,
};
use crate::{
    engine::{Command, MAIN},
    logs::Direction,
    runtime::{Control, Handle, Mode, Program, Scene},
    session::{Phase, Stage},
};

impl App {
    pub(super) fn press(&mut self, key: KeyEvent, handle: &mut dyn Handle) {
        let (press, standing) = self.guard.press(key.into(), self.now);
        if let Some((action, target)) = standing {
            self.confirm(action, target, handle);
            self.sync(&handle.scene());
        }
        self.toast = None;
        let action = self.look.keys.action(key.into());
        let action = self.chosen.take().filter(|_| action == Some(Action::Open)).or(action);
        if self.overlay.is_some() {
            self.overlay_key(key, action, press, handle);
        } else if let Some(action) = action {
            self.act(action, Some(press), handle);
        }
    }

    /// There is no `press` if the action was picked from the help.
    fn act(&mut self, action: Action, press: Option<Press>, handle: &mut dyn Handle) {
        let asked_to_quit = std::mem::take(&mut self.asked_to_quit);
        let scene = handle.scene();
        let session = scene.session;
        let field = |purpose, text: &str| Some(Overlay::Field(Field::new(purpose, text)));
        match action {
            Action::Edit | Action::EditOutside | Action::Answer | Action::Restore if scene.is_replay() => {
                self.try_result(action, &scene)
            }
            Action::Approve
            | Action::Refuse
            | Action::StopCode
            | Action::SendNow
            | Action::Restore
            | Action::UseEarlier => self.propose(action, press, &scene),
            Action::Edit | Action::EditOutside | Action::Answer => self.start_editing(action, &scene),
            Action::AllowMore => self.open_allow_more(&scene),
            Action::Breakpoint => self.toggle_breakpoint(handle),
            Action::Revoke => drop(self.command(Command::RevokeGrants, handle)),
            Action::Retry => drop(self.command(Command::Retry, handle)),
            Action::GoBack => drop(self.command(Command::GoBack, handle)),
            Action::Message | Action::Draft => self.open_message_box(action, handle),
            Action::Cancel if scene.is_replay() || asked_to_quit => self.requests.push(Request::Quit),
            Action::Cancel => {
                self.asked_to_quit = !self.command(Command::Cancel, handle);
                if self.asked_to_quit {
                    self.warn("There is nothing to cancel. Press it again to quit.");
                }
            }
            Action::Quit => self.quit(&scene, asked_to_quit),
            Action::Suspend => self.requests.push(Request::Suspend),

            Action::Down => self.move_by(self.view.focus, 1, &scene),
            Action::Up => self.move_by(self.view.focus, -1, &scene),
            Action::PageDown => self.move_by(self.view.focus, self.half_page(), &scene),
            Action::PageUp => self.move_by(self.view.focus, -self.half_page(), &scene),
            Action::Top => self.jump(Direction::Back, handle),
            Action::Bottom => self.jump(Direction::Forward, handle),
            Action::NextPane => self.cycle_focus(1, session),
            Action::PreviousPane => self.cycle_focus(-1, session),
            Action::Open => self.open(&scene),
            Action::Back => self.back(session),
            Action::NextWaiting => self.go_to_waiting(session),

            Action::Search => self.overlay = field(Purpose::Search, ""),
            Action::Filter => {
                self.overlay = field(Purpose::Filter, self.view.filter.as_ref().map_or("", |filter| &filter.text))
            }
            Action::NextMatch => self.find(Direction::Forward, &scene),
            Action::PreviousMatch => self.find(Direction::Back, &scene),
            Action::NextError => self.find_error(Direction::Forward, session),
            Action::PreviousError => self.find_error(Direction::Back, session),

            Action::Threads => self.overlay = Some(Overlay::Menu(Menu::threads(session, self.view.thread))),
            Action::Problems if session.findings.is_empty() && session.problems.is_empty() => {
                self.tell("No problems were found.")
            }
            Action::Problems => self.overlay = Some(Overlay::Menu(Menu::problems(session))),
            Action::Help => self.overlay = Some(Overlay::Menu(Menu::help(&self.look.keys, scene.is_replay()))),
            Action::Stats => self.overlay = Some(Overlay::Page(Page::Stats, None)),
            Action::Output => self.overlay = Some(Overlay::Page(Page::Output, None)),
            Action::Zoom => self.view.zoom = !self.view.zoom,
            Action::Raw => self.view.raw = !self.view.raw,
            Action::Preview => {
                self.previews_on = !self.previews_on;
                self.tell(if self.previews_on {
                    "Previews are on: code runs locally, in a sandbox."
                } else {
                    "Previews are off."
                });
            }
            Action::Copy => self.copy(session),
            Action::Share => self.share(&scene),

            Action::Play | Action::StepForward | Action::StepBack | Action::Faster | Action::Slower | Action::Fork
                if !scene.is_replay() => {}
            Action::Play => self.control(Control::PlayOrPause, handle),
            Action::StepForward => self.control(Control::Forward, handle),
            Action::StepBack => self.control(Control::Back, handle),
            Action::Faster => self.control(Control::Faster, handle),
            Action::Slower => self.control(Control::Slower, handle),
            Action::Fork if scene.is_indexing() => self.warn("The log is still being indexed."),
            Action::Fork => self.requests.extend(self.view.block(session).map(Request::Fork)),
        }
    }

    /// Returns whether it was carried out; if not, the screen says why.
    fn command(&mut self, command: Command, handle: &mut dyn Handle) -> bool {
        let rejection = handle.command(command).err();
        self.view.follow |= rejection.is_none();
        rejection.map(|why| self.warn(why.0)).is_none()
    }

    fn control(&mut self, control: Control, handle: &mut dyn Handle) {
        handle.control(control);
        self.view.follow = true;
        if self.view.focus == Pane::Conversation {
            self.view.focus = Pane::Main;
        }
    }

    fn open_message_box(&mut self, action: Action, handle: &mut dyn Handle) {
        let scene = handle.scene();
        let (queued, draft) = (scene.session.thread(MAIN).queued.join("\n"), scene.session.draft_correction(MAIN));
        let is_paused = scene.session.thread(MAIN).phase == Phase::Paused;
        // Taking queued text back to edit it also lets a replay or the proxy say why there is no box.
        if (!queued.is_empty() || !matches!(scene.mode, Mode::Live)) && !self.command(Command::Unqueue, handle) {
            return;
        }
        match (action, draft) {
            (Action::Draft, Some(draft)) => self.start_message([queued, draft].join("\n").trim_start()),
            (Action::Draft, None) if queued.is_empty() && is_paused => {
                self.tell("A draft covers the results that were sent, and none of those was denied or changed.")
            }
            (Action::Draft, None) if queued.is_empty() => self.tell("You denied and changed nothing in this turn."),
            _ => self.start_message(&queued),
        }
    }

    fn quit(&mut self, scene: &Scene, asked: bool) {
        let stopped = match scene.mode {
            Mode::Live if scene.session.gates.count(Stage::Running) > 0 => {
                "A tool is running, and quitting stops it half-way."
            }
            Mode::Proxy { program: Program::Running, .. } => "Your program is running, and quitting stops it.",
            _ => "",
        };
        if stopped.is_empty() || asked {
            return self.requests.push(Request::Quit);
        }
        self.asked_to_quit = true;
        self.warn(format!("{stopped} Press {} again to quit.", self.look.keys.key(Action::Quit)));
    }
}
