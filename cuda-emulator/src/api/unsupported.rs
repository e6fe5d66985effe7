//! Calls that the emulator exports but does not support: IPC, OpenGL and external memory.

use crate::driver::{Locked, Outcome, code};
use cuda_sys::v12_9::driver::{CUipcEventHandle, CUipcMemHandle};

macro_rules! unsupported {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {
        calls!($(
            fn $name(_: &mut Locked $(, $parameter: $type)*) -> Outcome {
                Err(code::NOT_SUPPORTED.into())
            }
        )*);
    };
}

unsupported! {
    cuIpcGetMemHandle(_handle: usize, _address: u64);
    cuIpcOpenMemHandle_v2(_address: usize, _handle: CUipcMemHandle, _flags: u32);
    cuIpcCloseMemHandle(_address: u64);
    cuIpcGetEventHandle(_handle: usize, _event: usize);
    cuIpcOpenEventHandle(_event: usize, _handle: CUipcEventHandle);
    cuImportExternalMemory(_memory: usize, _description: usize);
    cuExternalMemoryGetMappedBuffer(_address: usize, _memory: usize, _description: usize);
    cuDestroyExternalMemory(_memory: usize);
    cuGraphicsGLRegisterBuffer(_resource: usize, _buffer: u32, _flags: u32);
    cuGraphicsGLRegisterImage(_resource: usize, _image: u32, _target: u32, _flags: u32);
}
