//! Graphs: their nodes, and instantiating, updating and replaying them.

use super::queue::Lane;
use super::work::Conditional;
use super::{Driver, Event, Handle, Outcome, Record, Stream, Work, code, ensure};
use crate::machine::Condition;
use crate::order::Clock;
use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Node {
    /// The node's handle.
    pub(crate) id: usize,
    /// The stream that the node was captured from, or else the node's own handle.
    lane: usize,
    /// The indices of the nodes that this one depends on.
    pub(crate) after: Vec<usize>,
    label: Arc<str>,
    pub(crate) action: Action,
}

#[derive(Clone)]
pub(crate) enum Action {
    Work(Work),
    Child(Arc<[Node]>),
    Record(Handle<Event>),
    Wait(Handle<Event>),
    /// Instantiating the graph turns this into `Work`. The caller is given the address of `body`.
    Conditional {
        condition: Arc<Condition>,
        is_loop: bool,
        body: Arc<Handle<Graph>>,
    },
}

#[derive(Default)]
pub(crate) struct Graph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) conditions: Vec<Arc<Condition>>,
    /// Whether a conditional node owns the graph.
    pub(crate) is_body: bool,
}

pub(crate) struct Executable {
    nodes: Arc<[Node]>,
    /// The graph's conditions, including those of its bodies.
    conditions: Arc<[Arc<Condition>]>,
    /// The end of the graph's last launch, which the next launch waits for.
    last: Clock,
}

impl Graph {
    /// Adds a node, and returns its index.
    pub(crate) fn add(
        &mut self,
        stream: Option<Handle<Stream>>,
        after: Vec<usize>,
        label: Arc<str>,
        action: Action,
    ) -> usize {
        let id = Handle::<Node>::fresh().0;
        self.nodes.push(Node { id, lane: stream.map_or(id, |it| it.0), after, label, action });
        self.nodes.len() - 1
    }

    /// The indices of the nodes with these handles, none of which may come twice.
    pub(crate) fn indices(&self, ids: &[usize]) -> Outcome<Vec<usize>> {
        let mut indices = Vec::new();
        for id in ids {
            let index = self.nodes.binary_search_by_key(id, |node| node.id).ok();
            indices.push(index.filter(|it| !indices.contains(it)).ok_or(code::INVALID_VALUE)?);
        }
        Ok(indices)
    }
}

/// Adds `nodes` to a body's steps, each after `before`, and returns the indices of the new steps.
fn flatten(
    nodes: &[Node],
    before: &[usize],
    steps: &mut Vec<(Vec<usize>, Work)>,
) -> Outcome<Vec<usize>> {
    let mut ends = Vec::new();
    for node in nodes {
        let mut after: Vec<_> = node.after.iter().map(|&it| ends[it]).collect();
        after.extend(before);
        let work = match &node.action {
            Action::Child(inner) => {
                let inner_ends = flatten(inner, &after, steps)?;
                after.extend(inner_ends);
                Work::Marker
            }
            Action::Work(work) if !matches!(work, Work::Callback(_)) => work.clone(),
            _ => return Err(code::INVALID_VALUE.into()),
        };
        ends.push(steps.len());
        steps.push((after, work));
    }
    Ok(ends)
}

fn have_one_shape(old: &[Node], new: &[Node]) -> bool {
    let is_alike = |(old, new): (&Node, &Node)| {
        old.after == new.after
            && match (&old.action, &new.action) {
                (Action::Work(old), Action::Work(new)) => discriminant(old) == discriminant(new),
                (Action::Child(old), Action::Child(new)) => have_one_shape(old, new),
                (old, new) => discriminant(old) == discriminant(new),
            }
    };
    old.len() == new.len() && old.iter().zip(new).all(is_alike)
}

impl Driver {
    /// Destroys a graph with its bodies.
    pub(crate) fn destroy_graph(&mut self, graph: Handle<Graph>) -> Outcome {
        self.graphs.remove(graph)?.nodes.iter().try_for_each(|node| match &node.action {
            Action::Conditional { body, .. } => self.destroy_graph(**body),
            _ => Ok(()),
        })
    }

    /// A snapshot of a graph's nodes, ready to run. Their conditions are added to `conditions`.
    fn freeze(
        &mut self,
        graph: Handle<Graph>,
        conditions: &mut Vec<Arc<Condition>>,
    ) -> Outcome<Arc<[Node]>> {
        let graph = self.graphs.get(graph)?;
        let (mut nodes, mut unused) = (graph.nodes.clone(), graph.conditions.len());
        for node in &mut nodes {
            if let Action::Conditional { condition, is_loop, body } = node.action.clone() {
                let mut steps = Vec::new();
                flatten(&self.freeze(*body, conditions)?, &[], &mut steps)?;
                conditions.push(condition.clone());
                unused -= 1;
                let conditional = Conditional { condition, is_loop, steps };
                node.action = Action::Work(Work::Conditional(conditional.into()));
            }
        }
        ensure(unused == 0, code::INVALID_VALUE).map(|()| nodes.into())
    }

    pub(crate) fn instantiate(&mut self, graph: Handle<Graph>) -> Outcome<Executable> {
        let mut conditions = Vec::new();
        let nodes = self.freeze(graph, &mut conditions)?;
        Ok(Executable { nodes, conditions: conditions.into(), last: Clock::default() })
    }

    /// A copy of a graph, as a node of another.
    pub(crate) fn child(&mut self, graph: Handle<Graph>) -> Outcome<Action> {
        ensure(self.graphs.get(graph)?.conditions.is_empty(), code::NOT_SUPPORTED)?;
        self.freeze(graph, &mut Vec::new()).map(Action::Child)
    }

    /// Gives later launches the nodes of `graph`, if those have the same kinds and edges.
    pub(crate) fn update(
        &mut self,
        handle: Handle<Executable>,
        graph: Handle<Graph>,
    ) -> Outcome<bool> {
        let Executable { nodes, conditions, .. } = self.instantiate(graph)?;
        let executable = self.executables.get(handle)?;
        let fits = have_one_shape(&executable.nodes, &nodes);
        if fits {
            (executable.nodes, executable.conditions) = (nodes, conditions);
        }
        Ok(fits)
    }

    pub(crate) fn replay(
        &mut self,
        executable: Handle<Executable>,
        handle: Handle<Stream>,
    ) -> Outcome {
        let (handle, _) = self.stream(handle)?;
        let (lane, mut start) = self.position(handle)?;
        let Executable { nodes, conditions, last } = self.executables.get(executable)?;
        start.join(last);
        let nodes = nodes.clone();
        if !conditions.is_empty() {
            let reset = Work::Reset(conditions.clone());
            self.queues.push(lane, &mut start, "a graph's start".into(), reset);
        }
        let end = self.queue_nodes(&nodes, lane, &start)?;
        self.executables.get(executable)?.last = end.clone();
        self.streams.get(handle)?.clock = end;
        Ok(())
    }

    /// Queues each node on its branch's own lane, so that races between branches are found. The
    /// first branch takes `lane`. Returns the point after all the nodes.
    fn queue_nodes(&mut self, nodes: &[Node], lane: Lane, start: &Clock) -> Outcome<Clock> {
        let mut lanes: HashMap<_, _> =
            nodes.first().map(|node| (node.lane, lane)).into_iter().collect();
        let (mut clocks, mut end) = (Vec::<Clock>::new(), start.clone());
        for node in nodes {
            let mut clock = start.clone();
            node.after.iter().for_each(|&earlier| clock.join(&clocks[earlier]));
            let fresh = || Lane { id: Handle::<Stream>::fresh().0, ..lane };
            let (lane, label) = (*lanes.entry(node.lane).or_insert_with(fresh), node.label.clone());
            match &node.action {
                Action::Work(work) => drop(self.queues.push(lane, &mut clock, label, work.clone())),
                Action::Child(inner) => clock = self.queue_nodes(inner, lane, &clock)?,
                &Action::Record(event) => {
                    let stamp = self.queues.push(lane, &mut clock, label, Work::Marker);
                    self.events.get(event)?.record = Record::Queued(clock.clone(), stamp);
                }
                &Action::Wait(event) => {
                    if let Record::Queued(awaited, _) = &self.events.get(event)?.record {
                        clock.join(awaited);
                    }
                    self.queues.push(lane, &mut clock, label, Work::Marker);
                }
                Action::Conditional { .. } => unreachable!("instantiating has made it work"),
            }
            end.join(&clock);
            clocks.push(clock);
        }
        Ok(end)
    }
}
