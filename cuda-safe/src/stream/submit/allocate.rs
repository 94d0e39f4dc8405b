//! Device memory that a submission gets: for new buffers, and as a workspace.

use super::submission::{Recording, Submission};
use crate::{
    Result,
    raw::out,
    stream::{
        capture::contents::Workspace,
        reclaim::{
            block_cache::{Block, LARGE},
            workspaces,
        },
        track::{resource::Resource, timeline::Timeline, uses::Uses},
    },
    sync::lock,
};
use cuda_sys::driver::{CUdeviceptr, cuMemAllocFromPoolAsync, cuStreamSynchronize};
use std::{ffi::c_void, ptr, sync::Arc};

impl Submission<'_> {
    /// Device memory of at least `bytes`, aligned to 256, for this submission's work alone.
    ///
    /// The stream keeps it for the next submission or until a trim, so nothing stays in it, and asking twice may give it
    /// twice.
    #[inline]
    pub fn workspace(&mut self, bytes: usize) -> Result<*mut c_void> {
        match self.current_workspace() {
            Some(workspace) if bytes <= workspace.bytes => Ok(workspace.address as *mut c_void),
            None if bytes == 0 => Ok(ptr::null_mut()),
            _ => self.grow_workspace(bytes),
        }
    }

    /// [`workspace`](Self::workspace) for a plan. It is the one step that can run out of memory, so it comes first.
    #[inline]
    pub(crate) fn workspace_address(&mut self, bytes: usize) -> Result<CUdeviceptr> {
        Ok(if bytes == 0 { 0 } else { self.workspace(bytes)? as CUdeviceptr })
    }

    /// A graph cannot use the stream's own, since it may be replayed on any stream.
    #[inline]
    fn current_workspace(&mut self) -> &mut Option<Workspace> {
        self.recording.as_mut().map_or(&mut self.state.workspace, |recording| &mut recording.contents.workspace)
    }

    #[cold]
    fn grow_workspace(&mut self, bytes: usize) -> Result<*mut c_void> {
        // Our graphs can share one, since their replays are ordered by it. An owner's are not.
        let is_shared = matches!(self.recording, Some(Recording { is_owners: false, .. }));
        let shared = self.state.graph_workspace.as_ref().filter(|(_, _, size)| is_shared && bytes <= *size);
        let shared = shared.and_then(|&(ref resource, address, bytes)| {
            Some(Workspace { resource: resource.upgrade()?, address, bytes })
        });
        let workspace = match shared {
            Some(shared) => shared,
            None => {
                let allocated = self.device().with_reclaim(|| self.allocate_now(bytes));
                let (resource, address) = allocated.map_err(|error| error.allocating(crate::error::UNNAMED, bytes))?;
                Workspace { resource, address, bytes }
            }
        };
        let address = workspace.address;
        if is_shared {
            self.state.graph_workspace = Some((Arc::downgrade(&workspace.resource), address, workspace.bytes));
        }
        if let Some(recording) = &mut self.recording {
            recording.contents.note(&workspace.resource, true);
        }
        if let Some(outgrown) = self.current_workspace().replace(workspace) {
            self.keep_alive(outgrown);
        } else if self.recording.is_none() {
            workspaces::note(self.stream);
        }
        Ok(address as *mut c_void)
    }

    /// Device memory for a buffer, which this submission may write. `bytes` is not 0.
    #[inline]
    pub(crate) fn allocate(&mut self, bytes: usize) -> Result<(Arc<Resource>, CUdeviceptr)> {
        let (resource, address) = match self.recording.as_mut().and_then(|recording| recording.contents.reuse(bytes)) {
            Some(spare) => return Ok(spare),
            None => self.allocate_now(bytes)?,
        };
        if let Some(recording) = &mut self.recording {
            recording.contents.note_made(&resource, bytes);
        }
        Ok((resource, address))
    }

    /// In the body of a loop or a branch: memory that is cleared once for each replay, and never shared.
    pub(crate) fn allocate_outliving_iterations(
        &mut self,
        bytes: usize,
    ) -> Result<Option<(Arc<Resource>, CUdeviceptr)>> {
        if !self.recording.as_ref().is_some_and(|recording| recording.contents.is_in_body()) {
            return Ok(None);
        }
        let (resource, address) = self.allocate_now(bytes)?;
        if let Some(Recording { contents, .. }) = &mut self.recording {
            contents.note(&resource, true);
            contents.cleared_first.push((address, bytes));
        }
        Ok(Some((resource, address)))
    }

    /// Allocates outside any graph. It counts as a write by this submission, if that has a number.
    fn allocate_now(&mut self, bytes: usize) -> Result<(Arc<Resource>, CUdeviceptr)> {
        let (device, timeline) = (self.device(), self.timeline());
        let is_owners = matches!(self.recording, Some(Recording { is_owners: true, .. }));
        let uses = if is_owners { Uses::default() } else { Uses::written(timeline, self.number) };
        let Some(pool) = device.pool() else {
            let memory = device.allocate_plain(bytes)?;
            let address = memory.address;
            return Ok((Resource::plain(device, uses, memory), address));
        };
        let cached = if bytes <= LARGE.largest && !is_owners { lock(&timeline.cache).take(bytes) } else { None };
        if let Some((block, _)) = cached {
            return Ok((Resource::pooled(device, uses, block), block.address));
        }
        let _relaxed = device.enter()?;
        // On the owner's stream it would become a node of the graph, with no memory until a replay.
        let aside = is_owners.then(|| Timeline::new(device)).transpose()?;
        let stream = aside.as_ref().unwrap_or(timeline).raw.0;
        // SAFETY: the pool and the stream are alive, and the output is valid for a write.
        let address = unsafe { out(|address| cuMemAllocFromPoolAsync(address, bytes, pool, stream)) }?;
        if is_owners {
            // SAFETY: the stream is alive. A failure leaks.
            unsafe { cuStreamSynchronize(stream) }?;
        }
        Ok((Resource::pooled(device, uses, Block::new(address, bytes)), address))
    }
}
