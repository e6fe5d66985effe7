//! Logs each thread's calls, and picks those that must fail.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

#[derive(Debug)]
pub(crate) enum Trigger {
    /// The call at this place in the log.
    Index(usize),
    Once(&'static str),
    Always(&'static str),
}

#[derive(Debug, Default)]
pub(crate) struct Watch {
    pub(crate) calls: Vec<&'static str>,
    pub(crate) failed: Vec<&'static str>,
    pub(crate) plan: Vec<(Trigger, u32)>,
}

thread_local! {
    // This has no destructor, so it still exists when other thread-locals' destructors call the
    // driver.
    pub(crate) static WATCHES: ManuallyDrop<RefCell<Vec<Rc<RefCell<Watch>>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Watch {
    fn observe(&mut self, name: &'static str) -> Option<u32> {
        self.calls.push(name);
        let place = self.plan.iter().position(|(trigger, _)| match *trigger {
            Trigger::Index(index) => index == self.calls.len() - 1,
            Trigger::Once(wanted) | Trigger::Always(wanted) => wanted == name,
        })?;
        self.failed.push(name);
        match self.plan[place] {
            (Trigger::Always(_), code) => Some(code),
            _ => Some(self.plan.remove(place).1),
        }
    }
}

/// Logs a call, and gives the code that it must fail with, if any.
pub(super) fn observe(name: &'static str) -> Option<u32> {
    WATCHES.with(|watches| {
        watches.borrow().iter().fold(None, |code, watch| watch.borrow_mut().observe(name).or(code))
    })
}
