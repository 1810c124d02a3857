//! A log played back as an API. Each request gets the first unplayed response that followed the
//! same calls, so several conversations can be played in any order.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    time::Duration,
};

use super::now;
use crate::{
    logs::{Keep, Log, LogError},
    session::{Event, Ix, MessageIx, Origin, Session, ThreadId, Time},
    text::one_line,
    wire::{CallKind, Json, Kind, Raw, RawExt, ReplyInfo, Request, Role, StopReason, ToolResult, Usage, content_text},
};

const USUAL_CONTAINER_LIFE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Matching {
    /// A request must answer the same calls as in the recording
    Ids,
    /// And with the same results
    Exact,
}

pub struct Recording {
    session: Session,
    infos: HashMap<MessageIx, ReplyInfo>,
    /// By the ids of the calls that a request must answer to get them.
    unplayed: HashMap<Vec<String>, VecDeque<MessageIx>>,
    matching: Matching,
    pub departures: Vec<String>,
}

impl Recording {
    pub fn load(log: &Log, matching: Matching) -> Result<Self, LogError> {
        let (mut session, mut infos, mut withheld) = (log.new_session(), HashMap::new(), HashSet::new());
        for record in log.records(Keep::InFile)? {
            if let Event::Message(message) = &record.event {
                let place = message
                    .id
                    .and_then(|id| session.find_message(id))
                    .unwrap_or(MessageIx::at(session.messages.rows().len()));
                infos.extend(message.reply.as_deref().cloned().map(|info| (place, info)));
            }
            withheld.extend(
                session.thread(record.thread).head.filter(|_| matches!(record.event, Event::Undelivered { .. })),
            );
            session.apply(record);
        }
        // In an HTTP log, replies that only appear as history were never requested. Broken streams were retried.
        let is_fork = matches!(session.origin, Some(Origin::Fork { .. }));
        let inherited: HashSet<_> =
            session.ancestors(session.thread(ThreadId::default()).head.filter(|_| is_fork)).collect();
        let was_served = |message: &MessageIx| match infos.get(message) {
            _ if withheld.contains(message) => false,
            Some(info) => !session.messages[*message].left_out || info.stop_reason.is_some(),
            None => {
                (if is_fork { inherited.contains(message) } else { infos.is_empty() })
                    && session.messages[*message].role == Role::Assistant
            }
        };
        let mut unplayed: HashMap<_, VecDeque<_>> = HashMap::new();
        for message in session.messages.indexes().filter(was_served) {
            unplayed.entry(expected(&session, message).into_keys().collect()).or_default().push_back(message);
        }
        Ok(Self { session, infos, unplayed, matching, departures: Vec::new() })
    }

    pub fn unplayed(&self) -> usize {
        self.unplayed.values().map(VecDeque::len).sum()
    }

    /// The response to a request, or how the request departs from the recording.
    pub fn answer(&mut self, request: &Request) -> Result<(ReplyInfo, Vec<Json>), String> {
        let found = self.find(request).inspect_err(|why| self.departures.push(why.clone()))?;
        let content: Vec<_> = self.session.blocks_of(found).map(|block| self.session.sendable_body(block)).collect();
        let has_calls =
            self.session.blocks_of(found).any(|block| self.session.blocks[block].kind == Kind::Call(CallKind::Client));
        let mut info = self.infos.remove(&found).unwrap_or_default();
        info.id.get_or_insert_with(|| format!("msg_recorded_{}", found.position()).into());
        info.model = info.model.or_else(|| request.settings.model().map(Box::from));
        info.stop_reason.get_or_insert_with(|| StopReason(if has_calls { "tool_use" } else { "end_turn" }.into()));
        info.usage.get_or_insert_with(|| Usage::new(0, 0));
        if let Some(container) = &mut info.container {
            let recorded = container.expires_at.as_deref().and_then(Time::parse).zip(self.session.messages[found].at);
            let life = recorded.map(|(expiry, at)| expiry.since(at)).filter(|life| !life.is_zero());
            container.expires_at = Some((now() + life.unwrap_or(USUAL_CONTAINER_LIFE)).timestamp().to_string());
        }
        Ok((info, content))
    }

    fn find(&mut self, request: &Request) -> Result<MessageIx, String> {
        let last_turn =
            request.messages.iter().rev().take_while(|message| message.text_at("role").as_deref() != Some("assistant"));
        let blocks = last_turn.flat_map(|message| message.items_at("content"));
        let sent: BTreeMap<String, &Raw> =
            blocks.filter_map(|block| Some((block.text_at("tool_use_id")?.into_owned(), block))).collect();
        let ids: Vec<_> = sent.keys().cloned().collect();
        let list = |ids: &[String]| if ids.is_empty() { "no calls".to_owned() } else { ids.join(", ") };
        let Some(queue) = self.unplayed.get_mut(&ids).filter(|queue| !queue.is_empty()) else {
            return Err(match self.unplayed.iter().filter_map(|(ids, queue)| Some((queue.front()?, ids))).min() {
                Some((_, next)) => {
                    format!("the request answers {}, but the recording's next one answers {}", list(&ids), list(next))
                }
                None => format!("the recording has ended, and another request came (it answers {})", list(&ids)),
            });
        };
        // Among conversations that could start here, the one with the same prompt.
        let prompt = request
            .messages
            .last()
            .and_then(|message| message.field("content"))
            .map(content_text)
            .filter(|_| ids.is_empty());
        let asked = |&message: &MessageIx| {
            self.session.messages[message].parent.and_then(|parent| self.session.blocks_of(parent).next())
        };
        let place = prompt.and_then(|prompt| {
            queue
                .iter()
                .position(|message| asked(message).is_some_and(|block| self.session.text_of_run(block) == prompt))
        });
        let message = queue[place.unwrap_or(0)];
        for (id, recorded) in expected(&self.session, message).into_iter().filter(|_| self.matching == Matching::Exact)
        {
            let (Some(recorded), got) = (recorded, ToolResult::of_block(sent[&id])) else { continue };
            if (&recorded.text, recorded.is_error) != (&got.text, got.is_error) {
                return Err(format!("the result of {id} differs. {}", difference(&recorded, &got)));
            }
        }
        queue.remove(place.unwrap_or(0));
        Ok(message)
    }
}

/// The calls that were answered just before this reply, with their results if the log has them.
fn expected(session: &Session, reply: MessageIx) -> BTreeMap<String, Option<ToolResult>> {
    let previous = session
        .ancestors(session.messages[reply].parent)
        .find(|&message| session.messages[message].role == Role::Assistant);
    let blocks = previous.into_iter().flat_map(|message| session.blocks_of(message));
    let calls = blocks
        .filter(|&block| session.blocks[block].kind == Kind::Call(CallKind::Client))
        .filter_map(|block| session.blocks[block].call);
    calls.map(|call| (session.call_id(call).to_string(), session.result(call))).collect()
}

fn difference(recorded: &ToolResult, got: &ToolResult) -> String {
    let same = recorded.text.bytes().zip(got.text.bytes()).take_while(|(a, b)| a == b).count();
    let from = recorded.text.floor_char_boundary(same.saturating_sub(30));
    let show = |result: &ToolResult| {
        format!("{}{:?}", if result.is_error { "error " } else { "" }, one_line(&result.text[from..], 120))
    };
    format!("From byte {from}, recorded: {}, sent: {}", show(recorded), show(got))
}
