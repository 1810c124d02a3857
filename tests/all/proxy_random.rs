//! Random histories through the proxy's send gate: joined late, trimmed, branched, batched and across restarts.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    fuzz::seeds,
    live::home,
    proxy::{Client, answers_ok, headless},
    support::{rig::ALLOW_ALL, *},
};

/// One reply's calls, each with the version of its result.
type Round = Vec<(u32, u32)>;

#[derive(Clone, Default)]
struct Conversation {
    prompt: u32,
    rounds: Vec<Round>,
}

impl Conversation {
    fn change(&mut self, rng: &mut Rng, next_call: &mut u32) {
        let place = rng.usize(..=self.rounds.len());
        match rng.u8(..8) {
            0 => self.rounds.truncate(place),
            1 => drop(self.rounds.drain(..place)),
            2 => self.prompt += 1,
            3 => self.rounds.get_mut(place).into_iter().for_each(|round| round[0].1 = rng.u32(..3)),
            _ => (0..rng.u8(1..4)).for_each(|_| {
                let first = *next_call;
                *next_call += rng.u32(1..4);
                self.rounds.push((first..*next_call).map(|call| (call, 0)).collect());
            }),
        }
    }

    fn request(&self) -> Value {
        let tool = |call: u32| if call.is_multiple_of(3) { "vault" } else { "query" };
        let messages = |round: &Round| {
            let block = |&(call, version): &(u32, u32)| {
                let id = format!("t{call}");
                (direct(&id, tool(call), json!({"n": call})), result(&id, &format!("{} says {version}", tool(call))))
            };
            let (calls, results): (Vec<_>, Vec<_>) = round.iter().map(block).unzip();
            // Some clients keep each call in a message of its own.
            let replies = calls.chunks(if round[0].0.is_multiple_of(2) { 1 } else { calls.len() });
            replies.map(|calls| message("assistant", calls)).chain([message("user", &results)]).collect::<Vec<_>>()
        };
        let prompt = message("user", &[text(&format!("Prompt {}", self.prompt))]);
        let history: Vec<_> = [prompt].into_iter().chain(self.rounds.iter().flat_map(messages)).collect();
        json!({"messages": history})
    }
}

#[test]
fn every_sound_history_passes_with_what_is_denied_withheld_and_the_rest_whole() {
    let api = answers_ok();
    for mut rng in seeds(4) {
        let mut next_call = 0;
        let home = home(&api, &format!("{ALLOW_ALL}[[rules]]\ntool = 'vault'\nsend = 'deny'"));
        let (mut proxy, mut conversations) = (headless(&home, &[]), vec![Conversation::default(); 3]);
        for step in 0..40 {
            let [this, other] = [rng.usize(..3), rng.usize(..3)];
            match rng.u8(..10) {
                0 => conversations[this] = conversations[other].clone(),
                1 => {
                    drop(proxy);
                    proxy = headless(&home, &[]);
                }
                _ => {}
            }
            conversations[this].change(&mut rng, &mut next_call);
            let entry = |n: usize| json!({"params": conversations[n].request()});
            let (path, body) = match rng.u8(..6) {
                0 => ("/v1/messages/batches", json!({"requests": [entry(this), entry(other)]})),
                1 => ("/v1/messages/count_tokens", conversations[this].request()),
                _ => ("/v1/messages", conversations[this].request()),
            };
            let (client, body) = (Client { api: &api, url: proxy.url.clone() }, body.to_string());
            let (status, answer) = client.wait(client.start(path, body.clone(), &[]));
            assert_eq!(status, 200, "step {step}: {answer}");
            let sent = api.bodies().pop().unwrap();
            let count = |text: &str, tool: &str| text.matches(&format!("{tool} says")).count();
            assert_eq!((count(&sent, "vault"), count(&sent, "query")), (0, count(&body, "query")), "step {step}");
        }
    }
}
