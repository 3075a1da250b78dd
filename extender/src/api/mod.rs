//! The read-only API. It has a port and a thread of its own, and works on copies of the state.

mod estimate;
mod plan;
mod pools;
mod project;
mod why;

use std::sync::mpsc as blocking;
use std::time::{Duration, Instant};

use thorq_crds::api::Proposal;
use thorq_runtime::watch::Outage;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use warp::Filter;
use warp::http::StatusCode;
use warp::hyper::body::Bytes;
use warp::reply::{Reply, Response};

pub use self::estimate::estimate;
pub use self::plan::Answers;
use crate::messages::Message;
use crate::state_copy::StateCopy;

/// The longest that the simulation runs, and that one round's hints are searched for.
const BUDGET: Duration = Duration::from_secs(2);
/// The same for the simulation behind a list of all jobs, which takes time of its own to send and to show.
const BUDGET_FOR_A_LIST: Duration = Duration::from_secs(1);
/// Between two copies, the planner is left alone so many times as long as the first took it.
const REST: u32 = 20;
const LEAST_REST: Duration = Duration::from_millis(50);
const MOST_WAITING: usize = 64;

enum Question {
    Plan,
    /// About the task with this UID.
    Why(String),
    Estimate(Box<Proposal>),
}

#[derive(serde::Deserialize)]
struct EstimateQuery {
    job: String,
}

struct Request {
    question: Question,
    /// A replica that stands by drops it.
    reply: oneshot::Sender<Result<Bytes, Outage>>,
}

pub async fn serve(listener: TcpListener, planner: mpsc::Sender<Message>, client: kube::Client) {
    let (desk, requests) = blocking::sync_channel(MOST_WAITING);
    std::thread::spawn(move || answer(&requests, &planner));
    let plan = warp::path!("v1" / "plan").map(|| Ok(Question::Plan));
    let why = warp::path!("v1" / "why" / String).map(|uid| Ok(Question::Why(uid)));
    let proposal = |query: EstimateQuery| serde_json::from_str(&query.job).map(Question::Estimate);
    let estimate = warp::path!("v1" / "estimate").and(warp::query()).map(proposal);
    let question = plan.or(why).unify().or(estimate).unify();
    let route = question.and(warp::get()).then(move |question| ask(desk.clone(), question));
    let project = warp::path!("v1" / "project" / String / String).and(warp::get());
    let project = project.then(move |namespace, uid| project::answer(client.clone(), namespace, uid));
    warp::serve(route.or(project)).incoming(listener).run().await;
}

async fn ask(desk: blocking::SyncSender<Request>, question: serde_json::Result<Question>) -> Response {
    let question = match question {
        Ok(question) => question,
        Err(error) => {
            return warp::reply::with_status(error.to_string(), StatusCode::BAD_REQUEST).into_response();
        }
    };
    let (reply, answer) = oneshot::channel();
    if desk.try_send(Request { question, reply }).is_err() {
        return warp::reply::with_status("too many questions at once", StatusCode::TOO_MANY_REQUESTS)
            .into_response();
    }
    match answer.await {
        Ok(Err(outage)) => {
            warp::reply::with_status(outage.to_string(), StatusCode::FAILED_DEPENDENCY).into_response()
        }
        Ok(Ok(json)) => {
            warp::reply::with_header(Response::new(json.into()), "content-type", "application/json")
                .into_response()
        }
        _ => warp::reply::with_status("this replica stands by", StatusCode::MISDIRECTED_REQUEST)
            .into_response(),
    }
}

/// Each round takes one copy, after its requests came, and answers them all from it.
fn answer(requests: &blocking::Receiver<Request>, planner: &mpsc::Sender<Message>) {
    // On Linux this holds for the one thread, which so yields the CPU to the planner's.
    if let Err(error) = rustix::process::nice(10) {
        tracing::warn!(%error, "cannot lower the priority of the API's thread");
    }
    let mut not_before = Instant::now();
    while let Ok(first) = requests.recv() {
        std::thread::sleep(not_before.saturating_duration_since(Instant::now()));
        let round: Vec<_> = [first].into_iter().chain(requests.try_iter().take(MOST_WAITING)).collect();
        let (reply, copy) = oneshot::channel();
        let proposals = round.iter().filter_map(|request| match &request.question {
            Question::Estimate(proposal) => Some(Proposal::clone(proposal)),
            _ => None,
        });
        let _ = planner.blocking_send(Message::CopyState(proposals.collect(), reply));
        let (copy, took) = match copy.blocking_recv() {
            Ok(Ok(copied)) => copied,
            Ok(Err(outage)) => {
                round.into_iter().for_each(|request| drop(request.reply.send(Err(outage.clone()))));
                continue;
            }
            Err(_) => continue,
        };
        not_before = Instant::now() + (took * REST).max(LEAST_REST);
        // A fault in one round must not leave the API dead while the planner lives.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| answer_round(copy, round)));
    }
}

fn answer_round(copy: StateCopy, round: Vec<Request>) {
    let within = |budget| {
        let deadline = Instant::now() + budget;
        move || Instant::now() < deadline
    };
    let (estimates, others): (Vec<_>, Vec<_>) =
        round.into_iter().partition(|request| matches!(request.question, Question::Estimate(_)));
    for (place, request) in
        estimates.into_iter().enumerate().filter(|(_, request)| !request.reply.is_closed())
    {
        let _ = request.reply.send(Ok(to_json(&estimate(&copy, place, &within(BUDGET)))));
    }
    if others.is_empty() {
        return;
    }
    let is_only_listed = others.iter().all(|request| matches!(request.question, Question::Plan));
    let answers = Answers::of(copy, &within(if is_only_listed { BUDGET_FOR_A_LIST } else { BUDGET }));
    let (mut whole, go_on) = (None, within(BUDGET));
    for Request { question, reply } in others.into_iter().filter(|request| !request.reply.is_closed()) {
        let json = match question {
            Question::Why(uid) => to_json(&answers.why(&uid, &go_on)),
            _ => whole.get_or_insert_with(|| to_json(&answers.plan)).clone(),
        };
        let _ = reply.send(Ok(json));
    }
}

fn to_json(value: &impl serde::Serialize) -> Bytes {
    serde_json::to_vec(value).expect("the API's types have string keys").into()
}
