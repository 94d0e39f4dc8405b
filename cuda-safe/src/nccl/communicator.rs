//! Joining a set of ranks, and leaving it.

use super::{link::Link, neighbours::share_pools};
use crate::{
    Device, Error, Result,
    error::{During, ensure},
    raw::out,
    stream::{Place, Resource, check_can_wait},
};
use nccl_sys::{ncclGetUniqueId, ncclUniqueId};
use std::{fmt, sync::Arc, time::Duration};

/// What the ranks of one communicator find each other by. One process makes it, and sends its bytes to the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UniqueId([u8; 128]);

impl UniqueId {
    /// A new id. This process then listens for the ranks, and must live until they have all joined.
    #[doc(alias("ncclGetUniqueId"))]
    pub fn new() -> Result<Self> {
        // SAFETY: the output is valid for a write.
        let id = unsafe { out(|id| ncclGetUniqueId(id)) }.during("UniqueId::new")?;
        Ok(Self(bytemuck::cast(id.internal)))
    }

    /// The bytes to send.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0
    }

    /// The id that has these bytes. They hold the network address that [`Communicator::new`] connects to.
    pub fn from_bytes(bytes: [u8; 128]) -> Self {
        Self(bytes)
    }
}

/// Settings of a [`Communicator`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How long to wait for the other ranks: in joining, in closing, and in each collective from when its stream
    /// reaches it. It is five minutes unless it is set.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(300) }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets [`timeout`](#structfield.timeout).
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// One rank's end of a set of GPUs that work together. Each rank needs a thread or a process of its own.
///
/// Its collectives run in the order of the calls, on whichever streams. The first of a kind may block while NCCL
/// connects.
///
/// If NCCL reports a failure, or the [timeout](Options::timeout) passes, the communicator is aborted. That frees its
/// streams, and leaves unspecified values in the outputs. So from then on every wait of the host in this process,
/// downloads too, returns [`Error::Communication`](crate::Error::Communication), until the communicator is dropped
/// and the error has been returned once. A rank that was merely late may finish the collective with wrong values and
/// no error, until its next one fails; so once any rank has the error, distrust all ranks' latest results.
///
/// Dropping it does not wait, but other ranks may then miss the last of what it sent. Use [`close`](Self::close).
pub struct Communicator {
    pub(super) link: Arc<Link>,
    /// Every collective writes it.
    pub(super) resource: Arc<Resource>,
    _user: Arc<()>,
}

/// Dropped once the collectives are done.
struct Aborter(Arc<Link>);

impl Drop for Aborter {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Communicator {
    /// Joins as `rank`, counted from 0, and waits until all `ranks` have.
    ///
    /// # Errors
    /// If NCCL is not installed, `rank` is not below `ranks`, or the ranks do not all join in time.
    #[doc(alias("ncclCommInitRank"))]
    pub fn new(device: &Device, id: &UniqueId, rank: usize, ranks: usize, options: Options) -> Result<Self> {
        const OPERATION: &str = "Communicator::new";
        check_can_wait(OPERATION)?;
        ensure!(
            rank < ranks && i32::try_from(ranks).is_ok(),
            Argument,
            OPERATION,
            "there is no rank {rank} of {ranks}"
        );
        let user = Arc::new(());
        share_pools(OPERATION, device, id.0, &user).during(OPERATION)?;
        let id = ncclUniqueId { internal: bytemuck::cast(id.0) };
        let link = Link::connect(OPERATION, device, (id, rank, ranks), options.timeout, Arc::downgrade(&user))
            .during(OPERATION)?;
        Ok(Self { resource: Resource::owned_by(device, Place::Device, Aborter(link.clone())), link, _user: user })
    }

    /// This rank's number.
    pub fn rank(&self) -> usize {
        self.link.rank
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> usize {
        self.link.ranks
    }

    /// This rank's device.
    pub fn device(&self) -> &Device {
        &self.link.device
    }

    /// The error that aborted the communicator, if one has. It does not wait for the GPU.
    pub fn check(&self) -> Result<()> {
        self.link.failure.check()
    }

    /// Waits for this rank's collectives, sees that all their data has left, and ends the rank. Every rank should call
    /// it.
    pub fn close(self) -> Result<()> {
        const OPERATION: &str = "Communicator::close";
        let closed = match self.resource.wait_on_host(OPERATION, true) {
            Ok(()) => self.link.flush(OPERATION).during(OPERATION),
            // This one comes after the wait. With any other, collectives may be running, so the end is left to the drop.
            Err(error @ Error::Communication { .. }) => Err(error),
            Err(error) => return Err(error),
        };
        self.link.abort();
        closed
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rank, ranks, device) = (self.rank(), self.ranks(), self.device().ordinal());
        f.debug_struct("Communicator").field("rank", &rank).field("ranks", &ranks).field("device", &device).finish()
    }
}
