//! A log played back as an API. A request gets one of the unplayed responses that followed the same
//! calls: the first of those whose own request was most like it. So conversations can be played in any order.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use crate::{
    logs::{Keep, Log, LogError},
    session::{Cause, Chain, Event, Ix, Meaning, Meanings, MessageIx, Origin, Session, ThreadId, Time},
    text::one_line,
    wire::{
        CallKind, Container, IdKey, Json, Kind, Raw, RawExt, ReplyInfo, Request, Role, Settings, StopReason,
        ToolResult, Usage, content_text,
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    Ids,
    Exact,
}

pub struct Recording {
    session: Session,
    infos: HashMap<MessageIx, ReplyInfo>,
    /// By the ids of the calls that a request must answer to get them.
    unplayed: HashMap<Vec<String>, VecDeque<(MessageIx, Asked)>>,
    /// The status and message of each request that upstream refused.
    refusals: HashMap<Asked, (u16, String)>,
    /// Replies that the program stopped reading.
    cancelled: HashSet<MessageIx>,
    meanings: Meanings,
    matching: Matching,
    pub departures: Vec<String>,
}

pub enum Played {
    Reply(ReplyInfo, Vec<Json>),
    Error(u16, String),
}

/// What tells one conversation's request from another's.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Asked {
    history: Chain,
    last_message: Option<Meaning>,
    system: Option<IdKey>,
    model: Option<IdKey>,
}

impl Asked {
    /// With no history yet.
    fn of(settings: &Settings) -> Self {
        let system = settings.body.get("system").map(|system| IdKey::of(content_text(system)));
        Self { system, model: settings.model().map(IdKey::of), ..Self::default() }
    }

    fn likeness(&self, other: &Self) -> [bool; 4] {
        let Self { history, last_message, system, model } = *other;
        [self.history == history, self.last_message == last_message, self.system == system, self.model == model]
    }
}

impl Recording {
    pub fn load(log: &Log, matching: Matching) -> Result<Self, LogError> {
        let (mut session, mut infos, mut withheld) = (log.new_session(), HashMap::new(), HashSet::new());
        let (mut settings, mut refused, mut cancelled, mut broken) = (HashMap::new(), Vec::new(), HashSet::new(), None);
        for record in log.records(Keep::InFile)? {
            let (thread, broken_reply) = (session.thread(record.thread), broken.take());
            match &record.event {
                Event::Message(message) => {
                    let known = message.id.and_then(|id| session.find_message(id));
                    let place = known.unwrap_or(MessageIx::at(session.messages.rows().len()));
                    if let Some(info) = &message.reply {
                        infos.insert(place, (**info).clone());
                        settings.insert(place, thread.settings.clone());
                    }
                    broken = message.left_out.then_some(place);
                }
                Event::Undelivered { .. } => withheld.extend(thread.head),
                Event::RequestFailed(failure) => match failure.cause {
                    Cause::Status(status) => {
                        refused.push((thread.head, thread.settings.clone(), (status, failure.api_message().to_owned())))
                    }
                    Cause::Cancelled => cancelled.extend(broken_reply),
                    Cause::Unreachable | Cause::Interrupted | Cause::CutOff | Cause::NotSent => {}
                },
                _ => {}
            }
            session.apply(record);
        }
        // In an HTTP log, replies that only appear as history were never requested. Broken streams were retried.
        let is_fork = matches!(session.origin, Some(Origin::Fork { .. }));
        let inherited: HashSet<_> =
            session.ancestors(session.thread(ThreadId::default()).head.filter(|_| is_fork)).collect();
        let was_served = |message: &MessageIx| match infos.get(message) {
            _ if withheld.contains(message) => false,
            Some(info) => {
                !session.messages[*message].left_out || info.stop_reason.is_some() || cancelled.contains(message)
            }
            None => {
                (if is_fork { inherited.contains(message) } else { infos.is_empty() })
                    && session.messages[*message].role == Role::Assistant
            }
        };
        let (histories, mut unplayed) = (session.histories(), HashMap::<_, VecDeque<_>>::new());
        let asked = |head: Option<MessageIx>, settings: Option<Arc<Settings>>| {
            let (history, last_message) = head.map(|last| histories[last.position()]).unzip();
            let start = settings.as_deref().map(Asked::of).unwrap_or_default();
            Asked { history: history.unwrap_or_default(), last_message, ..start }
        };
        for message in session.messages.indexes().filter(was_served) {
            let asked = asked(session.messages[message].parent, settings.remove(&message).flatten());
            unplayed.entry(expected(&session, message).into_keys().collect()).or_default().push_back((message, asked));
        }
        let refusals = refused.into_iter().map(|(head, settings, error)| (asked(head, settings), error)).collect();
        Ok(Self {
            session,
            infos,
            unplayed,
            refusals,
            cancelled,
            meanings: Meanings::default(),
            matching,
            departures: Vec::new(),
        })
    }

    pub fn unplayed(&self) -> usize {
        self.unplayed.values().map(VecDeque::len).sum()
    }

    /// The response to a request, or how the request departs from the recording.
    pub fn answer(&mut self, request: &Request) -> Result<Played, String> {
        let asked = self.asked(request);
        // A refusal that a retry got past is skipped, so that no test waits for a back-off.
        let refusal = self.refusals.get(&asked).filter(|_| self.unplayed_for(request).all(|(_, own)| *own != asked));
        if let Some((status, message)) = refusal {
            return Ok(Played::Error(*status, message.clone()));
        }
        let found = self.find(request, &asked).inspect_err(|why| self.departures.push(why.clone()))?;
        let is_whole = !self.cancelled.contains(&found);
        let kind = |block| self.session.blocks[block].kind;
        // A call in a reply that was cut short may lack part of its input.
        let blocks: Vec<_> = self
            .session
            .blocks_of(found)
            .take_while(|&block| is_whole || !matches!(kind(block), Kind::Call(_)))
            .collect();
        let has_calls = blocks.iter().any(|&block| kind(block) == Kind::Call(CallKind::Client));
        let mut info = self.infos.remove(&found).unwrap_or_default();
        info.id.get_or_insert_with(|| format!("msg_recorded_{}", found.position()).into());
        info.model = info.model.or_else(|| request.settings.model().map(Box::from));
        info.stop_reason.get_or_insert_with(|| StopReason(if has_calls { "tool_use" } else { "end_turn" }.into()));
        info.usage.get_or_insert_with(|| Usage::new(0, 0));
        if let Some(container) = &mut info.container {
            let recorded = container.expires_at.as_deref().and_then(Time::parse).zip(self.session.messages[found].at);
            let life = recorded.map(|(expiry, at)| expiry.since(at)).filter(|life| !life.is_zero());
            container.expires_at = Some(
                (Time::from(jiff::Timestamp::now()) + life.unwrap_or(Container::USUAL_LIFE)).timestamp().to_string(),
            );
        }
        Ok(Played::Reply(info, blocks.into_iter().map(|block| self.session.sendable_body(block)).collect()))
    }

    /// The input tokens that the recording gives for a request with this history.
    pub fn input_tokens(&mut self, request: &Request) -> Option<u64> {
        let history = self.asked(request).history;
        let (reply, _) = self.unplayed_for(request).find(|(_, asked)| asked.history == history)?;
        let tokens = self.infos.get(reply)?.usage.as_ref()?.tokens();
        Some([tokens.input, tokens.cache_read, tokens.cache_write].into_iter().map(u64::from).sum())
    }

    fn unplayed_for(&self, request: &Request) -> impl Iterator<Item = &(MessageIx, Asked)> {
        self.unplayed.get(&Vec::from_iter(results_in(request).into_keys())).into_iter().flatten()
    }

    fn asked(&mut self, request: &Request) -> Asked {
        let start = Asked::of(&request.settings);
        request.messages.iter().map(|message| self.meanings.of(message)).fold(start, |asked, message| Asked {
            history: asked.history.then(message),
            last_message: Some(message),
            ..asked
        })
    }

    fn find(&mut self, request: &Request, asked: &Asked) -> Result<MessageIx, String> {
        let sent = results_in(request);
        let ids: Vec<_> = sent.keys().cloned().collect();
        let list = |ids: &[String]| if ids.is_empty() { "no calls".to_owned() } else { ids.join(", ") };
        let Some(queue) = self.unplayed.get_mut(&ids).filter(|queue| !queue.is_empty()) else {
            return Err(match self.unplayed.iter().filter_map(|(ids, queue)| Some((queue.front()?.0, ids))).min() {
                Some((_, next)) => {
                    format!("the request answers {}, but the recording's next one answers {}", list(&ids), list(next))
                }
                None => format!("the recording has ended, and another request came (it answers {})", list(&ids)),
            });
        };
        let place = (0..queue.len()).min_by_key(|&place| Reverse(queue[place].1.likeness(asked))).unwrap_or(0);
        let (message, _) = queue[place];
        for (id, recorded) in expected(&self.session, message).into_iter().filter(|_| self.matching == Matching::Exact)
        {
            let (Some(recorded), got) = (recorded, ToolResult::of_block(sent[&id])) else { continue };
            if (recorded.substance(), recorded.is_error) != (got.substance(), got.is_error) {
                return Err(format!("the result of {id} differs. {}", difference(&recorded, &got)));
            }
        }
        queue.remove(place);
        Ok(message)
    }
}

/// The results in a request's last turn, by the ids of their calls.
fn results_in<'a>(request: &Request<'a>) -> BTreeMap<String, &'a Raw> {
    let is_clients = |message: &&Raw| message.text_at("role").as_deref() != Some("assistant");
    let last_turn = request.messages.iter().copied().rev().take_while(is_clients);
    let blocks = last_turn.flat_map(|message| message.items_at("content"));
    blocks.filter_map(|block| Some((block.text_at("tool_use_id")?.into_owned(), block))).collect()
}

/// The calls that were answered just before this reply, with their results if the log has them.
fn expected(session: &Session, reply: MessageIx) -> BTreeMap<String, Option<ToolResult>> {
    let is_models = |message: &MessageIx| session.messages[*message].role == Role::Assistant;
    let mut earlier = session.ancestors(session.messages[reply].parent).peekable();
    // A client may split a reply into several messages. In a log of responses alone, each is a reply.
    let most = if earlier.peek().is_some_and(is_models) { 1 } else { usize::MAX };
    let previous = earlier.skip_while(|message| !is_models(message)).take_while(is_models).take(most);
    let blocks = previous.flat_map(|message| session.blocks_of(message));
    let calls = blocks
        .filter(|&block| session.blocks[block].kind == Kind::Call(CallKind::Client))
        .filter_map(|block| session.blocks[block].call);
    calls.map(|call| (session.call_id(call).to_string(), session.result(call))).collect()
}

fn difference(recorded: &ToolResult, got: &ToolResult) -> String {
    if (&recorded.text, recorded.is_error) == (&got.text, got.is_error) {
        return "It has another image or document.".into();
    }
    let same = recorded.text.bytes().zip(got.text.bytes()).take_while(|(a, b)| a == b).count();
    let from = recorded.text.floor_char_boundary(same.saturating_sub(30));
    let show = |result: &ToolResult| {
        format!("{}{:?}", if result.is_error { "error " } else { "" }, one_line(&result.text[from..], 120))
    };
    format!("From byte {from}, recorded: {}, sent: {}", show(recorded), show(got))
}
