//! Processes that a launcher has started together.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fs, io};

use super::{Communicator, UniqueId};
use crate::error::{ensure, error};
use crate::{Device, Error, Result, Stream};

/// For each launcher, its variables for the rank, the number of ranks and the rank within the host,
/// and then the variables that identify one of its jobs. The launchers that may run inside a Slurm
/// job come before Slurm itself.
const LAUNCHERS: [([&str; 3], &[&str]); 4] = [
    (["RANK", "WORLD_SIZE", "LOCAL_RANK"], &["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"]),
    (
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"],
        &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
    ),
    (["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"], &["SLURM_JOB_ID"]),
    (["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"], &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
];
const POLL: Duration = Duration::from_millis(20);

/// This process's place among those that `mpirun` (Open MPI or MPICH), `srun` or `torchrun` has
/// started. It needs no MPI library.
///
/// ```no_run
/// # use std::time::Duration;
/// let job = cuda_safe::nccl::Job::from_env()?;
/// let gpu = cuda_safe::Stream::on_device(job.device()?.ordinal())?;
/// let world = job.join(&gpu, ".", Duration::from_secs(60))?;
/// # Ok::<(), cuda_safe::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "mpirun", alias = "srun", alias = "MPI_COMM_WORLD")]
pub struct Job {
    rank: usize,
    ranks: usize,
    local_rank: usize,
    name: u64,
}

impl Job {
    /// Reads the launcher's environment variables. If there are none, this process is the only
    /// rank.
    ///
    /// # Errors
    /// If a variable is missing or is not a number, or the rank is not below the number of ranks.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let is_set = |names: &[&str]| names.iter().all(|name| variable(name).is_some());
        let Some((names, marks)) = LAUNCHERS.iter().find(|launcher| is_set(&launcher.0)) else {
            let is_one_of_several = |names: &[&str; 3]| {
                is_set(&names[..2]) && variable(names[1]).as_deref() != Some("1")
            };
            return match LAUNCHERS.iter().find(|launcher| is_one_of_several(&launcher.0)) {
                Some(([rank, _, local_rank], _)) => {
                    Err(error!(InvalidArgument, "{rank} is set, but {local_rank} is not"))
                }
                None => Ok(Self { rank: 0, ranks: 1, local_rank: 0, name: 0 }),
            };
        };
        let marks: Vec<_> = marks.iter().map(|name| variable(name)).collect();
        let name = xxhash_rust::xxh3::xxh3_64(format!("{marks:?}").as_bytes());
        let [rank, ranks, local_rank] = names.map(|name| {
            let text = variable(name).unwrap_or_default();
            text.parse().map_err(|_| error!(InvalidArgument, "{name} is {text:?}, not a number"))
        });
        let (rank, ranks) = (rank?, ranks?);
        ensure!(
            rank < ranks,
            InvalidArgument,
            "{} is {rank}, but {} is {ranks}",
            names[0],
            names[1]
        );
        Ok(Self { rank, ranks, local_rank: local_rank?, name })
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of processes.
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    /// This process's number among those on its host.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// This process's GPU. The visible GPUs are assigned to the host's ranks round-robin.
    ///
    /// # Errors
    /// If there is no GPU.
    pub fn device(&self) -> Result<Device> {
        Device::get(self.local_rank % Device::count()?.max(1))
    }

    /// Waits for the other processes to call this method too, and returns a communicator of them
    /// all. Each process's first call is matched with the others' first calls, and so on.
    ///
    /// The processes exchange the id through a hidden folder inside `shared`, which all of them
    /// must be able to write, and remove the folder afterwards. Anyone who can read the folder can
    /// join. MPICH gives its jobs no name, so MPICH jobs that start at the same time each need a
    /// `shared` of their own.
    ///
    /// # Errors
    /// If the folder cannot be written, or as for [`Communicator::new`].
    pub fn join(
        &self,
        gpu: &Stream,
        shared: impl AsRef<Path>,
        time_limit: Duration,
    ) -> Result<Communicator> {
        static JOINS: AtomicU64 = AtomicU64::new(0);
        let name = format!(".nccl-job-{:016x}-{}", self.name, JOINS.fetch_add(1, Relaxed));
        let folder = shared.as_ref().join(name);
        let join = |id: &UniqueId| Communicator::new(gpu, id, self.rank, self.ranks, time_limit);
        if self.rank > 0 {
            return join(&ask(&folder, time_limit)?);
        }
        let id = UniqueId::new()?;
        if self.ranks == 1 { join(&id) } else { answering(&folder, &id, || join(&id)) }
    }
}

fn unusable(folder: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::io(format_args!("meeting the other ranks in {}", folder.display()), error)
}

/// Asks rank 0 for the id, by making a `.ask` file and waiting for its `.id` file. The name is
/// random, so that no file left by an earlier job can be taken for the answer.
fn ask(folder: &Path, time_limit: Duration) -> Result<UniqueId> {
    let name = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
    let [question, answer] =
        ["ask", "id"].map(|extension| folder.join(&name).with_extension(extension));
    fs::create_dir_all(folder).and_then(|()| fs::write(&question, [])).map_err(unusable(folder))?;
    let start = Instant::now();
    let found = loop {
        // Listing the folder makes a network file system refresh its cache.
        let _ = fs::read_dir(folder).map(Iterator::count);
        match fs::read(&answer).ok().and_then(|bytes| bytes.try_into().ok()) {
            None if start.elapsed() < time_limit => std::thread::sleep(POLL),
            found => break found,
        }
    };
    let _ = (
        fs::remove_file(question),
        fs::remove_file(answer),
        found.is_none().then(|| fs::remove_dir(folder)),
    );
    found.map(UniqueId::from_bytes).ok_or_else(|| {
        error!(
            Timeout,
            "rank 0 has not answered in {} within {time_limit:?}: do all ranks see that folder?",
            folder.display()
        )
    })
}

/// Answers every `.ask` file in `folder` with `id` while `join` runs.
fn answering<R>(folder: &Path, id: &UniqueId, join: impl FnOnce() -> Result<R>) -> Result<R> {
    fs::create_dir_all(folder).map_err(unusable(folder))?;
    let is_done = AtomicBool::new(false);
    let answer = || -> io::Result<()> {
        while !is_done.load(Relaxed) {
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if path.extension().is_some_and(|extension| extension == "ask") {
                    match fs::File::create_new(path.with_extension("id")) {
                        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                        file => file?.write_all(&id.to_bytes())?,
                    }
                }
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    };
    let joined = std::thread::scope(|scope| {
        let answers = std::thread::Builder::new().spawn_scoped(scope, answer);
        let answers = answers.map_err(|error| Error::io("starting a thread", error))?;
        let joined = join();
        is_done.store(true, Relaxed);
        let answered = answers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        answered.map_err(unusable(folder)).and(joined)
    });
    let _ = fs::remove_dir_all(folder);
    joined
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    fn job(variables: &str) -> Result<Job> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        Job::from_variables(|name| pairs().find(|pair| pair.0 == name).map(|pair| pair.1.into()))
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let place =
            |variables: &str| job(variables).map(|job| [job.rank, job.ranks, job.local_rank]);
        let slurm = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_LOCALID=1";
        assert_eq!(place(slurm).unwrap(), [5, 8, 1]);
        assert_eq!(place(&format!("{slurm} PMI_RANK=5 PMI_SIZE=8")).unwrap(), [5, 8, 1]);
        assert_eq!(
            place(&format!("{slurm} PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=0")).unwrap(),
            [2, 3, 0]
        );
        // A batch script is one process, however many tasks it may start.
        assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_LOCALID=0").unwrap(), [0, 1, 0]);
        assert!(
            place("RANK=2 WORLD_SIZE=2 LOCAL_RANK=0")
                .unwrap_err()
                .to_string()
                .contains("RANK is 2")
        );
        assert!(
            place("RANK=x WORLD_SIZE=2 LOCAL_RANK=0").unwrap_err().to_string().contains("\"x\"")
        );
        assert!(
            place("RANK=1 WORLD_SIZE=4").unwrap_err().to_string().contains("LOCAL_RANK is not")
        );
        let name = |launcher: &str, step: u32| {
            job(&format!("{launcher} SLURM_STEP_ID={step}")).unwrap().name
        };
        assert_ne!(name(slurm, 1), name(slurm, 2));
        // Under `mpirun` in a batch job, only the ranks on other hosts are in a step.
        let mpich = "PMI_RANK=2 PMI_SIZE=3 MPI_LOCALRANKID=0";
        assert_eq!(name(mpich, 1), job(mpich).unwrap().name);
    }

    #[test]
    fn ranks_get_the_new_id_whatever_an_earlier_job_left() {
        let shared = tempfile::tempdir().unwrap();
        let (folder, id) = (&shared.path().join("job"), UniqueId::from_bytes([7; 128]));
        assert_eq!(ask(folder, POLL).unwrap_err().kind(), ErrorKind::Timeout);
        assert!(!folder.exists());
        fs::create_dir(folder).unwrap();
        ["old.ask", "old.id"]
            .iter()
            .for_each(|name| fs::write(folder.join(name), [1; 128]).unwrap());
        let ids = std::thread::scope(|scope| {
            let others = [(); 3].map(|()| scope.spawn(|| ask(folder, Duration::from_secs(60))));
            answering(folder, &id, || Ok(others.map(|other| other.join().unwrap().unwrap())))
        });
        assert_eq!((ids.unwrap(), folder.exists()), ([id; 3], false));
    }
}
