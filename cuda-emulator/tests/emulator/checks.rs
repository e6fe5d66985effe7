//! Each fault within a kernel is reported, and its harmless neighbour is not.

use crate::support::*;
use cuda_emulator::ReportKind::{self, *};

const COPY: &str = "ld.global.u32 %r0, [%yi]; st.global.u32 [%xi], %r0;";

/// Runs 64 threads on two buffers of 64 written elements.
fn run(body: &str) {
    launch(NULL, kernel(body), [1, 64], [upload(&[0u32; 64]), upload(&[0u32; 64])]);
}

#[test]
fn faults_in_a_kernel_name_the_thread() {
    let cases: &[(&str, ReportKind, u32, &[&str])] = &[
        (
            "st.global.u32 [%xi+4], 0;",
            OutOfBounds,
            700,
            &["thread [63, 0, 0]", "offset 256 of the 256-byte"],
        ),
        (
            "ld.global.u32 %r0, [%xi+-4];",
            OutOfBounds,
            700,
            &["thread [0, 0, 0]", "reads 4 bytes at offset -4"],
        ),
        ("ld.u32 %r0, [0];", OutOfBounds, 700, &["no allocation"]),
        (
            "st.shared.u32 [%si+260], 0;",
            OutOfBounds,
            700,
            &["thread [63, 0, 0]", "512 bytes of shared"],
        ),
        (".local .b32 a[2]; st.local.u32 [a+8], 0;", OutOfBounds, 700, &["local memory"]),
        ("ld.global.v2.u32 {%r0, %r1}, [%xi];", Misaligned, 716, &["thread [1, 0, 0]", "8 bytes"]),
        ("ld.shared.u32 %r0, [%si+2];", Misaligned, 716, &["thread [0, 0, 0]"]),
        ("red.global.add.u32 [%x+1], 1;", Misaligned, 716, &["4 bytes"]),
        ("trap;", Trap, 719, &["kernel `k`", "PTX line 21"]),
        ("bar.warp.sync 1;", Deadlock, 719, &["thread [1, 0, 0]"]),
        ("setp.eq.u32 %p0, %t, 0; @%p0 bar.sync 0; bar.warp.sync -1;", Deadlock, 719, &["waits"]),
    ];
    for &(body, kind, error, words) in cases {
        let _gpu = gpu();
        run(body);
        reported(kind, error, words);
    }
}

#[test]
fn a_report_gives_the_source_line_where_there_is_one() {
    let _gpu = gpu();
    let kernel = kernel_with(".file 3 \"blur.cu\"", ".loc 3 41 7\n st.global.u32 [%xi], 0;");
    launch(NULL, kernel, [3, 2], [allocate(20), 0]);
    reported(OutOfBounds, 700, &["kernel `k`", "block [2, 0, 0], thread [1, 0, 0], at blur.cu:41"]);
}

#[test]
fn endless_recursion_overflows_the_stack() {
    let _gpu = gpu();
    launch(NULL, kernel_with(".func again() { call again; }", "call again;"), [1, 1], [0, 0]);
    reported(Trap, 719, &["stack"]);
}

#[test]
fn a_failed_assert_gives_710() {
    let _gpu = gpu();
    let body = "{ .param .b64 text; .param .b32 line; .param .b64 size;
        st.param.b64 [text], words; st.param.b32 [line], 12; st.param.b64 [size], 1;
        call __assertfail, (text, text, line, text, size); }";
    launch(NULL, kernel_with(".global .b8 words[4] = {110, 62, 48};", body), [1, 1], [0, 0]);
    reported(Assert, 710, &["`n>0`", ":12"]);
}

#[test]
fn races_on_shared_memory_are_reported() {
    for body in [
        "st.shared.u32 [%si], %t; ld.shared.u32 %r0, [%si+128];",
        "st.shared.u32 [%si], %t; bar.warp.sync -1;
         xor.b32 %r1, %si, 128; ld.shared.u32 %r0, [%r1];",
        "st.shared.u32 [%si], %t; xor.b32 %r1, %si, 4; ld.shared.u32 %r0, [%r1];",
        "st.shared.u32 [s], %t;",
        "st.shared.u32 [%si], 0; bar.sync 0; ld.shared.u32 %r0, [s+160]; st.shared.u32 [%si], 1;",
        "setp.eq.u32 %p0, %t, 0; @%p0 st.shared.u32 [s], 0; red.shared.add.u32 [s], 1;",
    ] {
        let _gpu = gpu();
        run(body);
        reported(SharedMemoryRace, 719, &["no barrier"]);
    }
}

#[test]
fn ordered_use_of_shared_memory_is_not_a_race() {
    for body in [
        "st.shared.u32 [%si], %t; bar.sync 0; ld.shared.u32 %r0, [%si+128];",
        "st.shared.u32 [%si], %t; bar.warp.sync -1; xor.b32 %r1, %si, 4; ld.shared.u32 %r0, [%r1];",
        "st.volatile.shared.u32 [%si], %t; xor.b32 %r1, %si, 4; ld.volatile.shared.u32 %r0, [%r1];",
        "add.u32 %r1, %t, s; st.shared.u8 [%r1], %t; ld.shared.u8 %r0, [%r1];",
        "st.shared.u32 [s], 1; ld.shared.u32 %r0, [s];",
        "red.shared.add.u32 [s], 1;",
    ] {
        let _gpu = gpu();
        run(body);
        call!(cuCtxSynchronize());
    }
}

#[test]
fn reading_what_was_never_written_is_reported_even_after_a_copy() {
    let _gpu = gpu();
    let (half_written, copy) = (allocate(256), allocate(256));
    fill(NULL, half_written, 7, 32);
    call!(cuMemcpyDtoD_v2(copy, half_written, 256));
    launch(NULL, kernel(COPY), [1, 64], [allocate(256), copy]);
    reported(UninitializedRead, 719, &["thread [32, 0, 0]", "bytes 128..132"]);
}

#[test]
fn downloading_nothing_but_unwritten_memory_is_reported() {
    let _gpu = gpu();
    let (x, mut host) = (allocate(64), [0u8; 64]);
    assert_eq!(code!(cuMemcpyDtoH_v2(host.as_mut_ptr().cast(), x, 64)), 719);
    reported(UninitializedRead, 719, &["a copy"]);
}

#[test]
fn padding_and_unused_room_read_as_poison_with_no_report() {
    let _gpu = gpu();
    let (x, padded) = (allocate(64), allocate(16));
    fill(NULL, padded, 7, 1);
    launch(NULL, kernel(COPY), [1, 2], [x, padded]);
    assert_eq!(download::<i32>(x, 16), [&[7][..], &[-1; 15]].concat());
}

#[test]
fn a_kernel_reaches_another_device_only_with_peer_access() {
    let _gpu = gpu();
    let peer = get!(cuCtxCreate_v2(0, 1));
    let y = upload(&[5u32]);
    call!(cuCtxPopCurrent_v2(null_mut()));
    let (kernel, x) = (kernel(COPY), allocate(4));
    call!(cuCtxEnablePeerAccess(peer, 0));
    launch(NULL, kernel, [1, 1], [x, y]);
    assert_eq!(download::<u32>(x, 1), [5]);
    call!(cuCtxDisablePeerAccess(peer));
    launch(NULL, kernel, [1, 1], [x, y]);
    reported(OutOfBounds, 700, &["device 0 cannot reach"]);
    call!(cuCtxDestroy_v2(peer));
}

#[test]
fn misuse_by_the_host_is_reported() {
    type Misuse = fn(u64);
    let cases: &[(Misuse, ReportKind, &str)] = &[
        (|x| assert_eq!(code!(cuMemsetD8_v2(x + 1, 0, 16)), 1), OutOfBounds, "cuMemsetD8_v2"),
        (
            |x| assert_eq!([code!(cuMemFree_v2(x)), code!(cuMemFree_v2(x))], [0, 1]),
            DoubleFree,
            "cuMemFree_v2",
        ),
        (
            |x| {
                assert_eq!([code!(cuMemFreeAsync(x, NULL)), code!(cuMemFreeAsync(x, NULL))], [0, 1])
            },
            DoubleFree,
            "released",
        ),
        (
            |x| assert_eq!([code!(cuMemFree_v2(x)), code!(cuMemsetD8_v2(x, 0, 1))], [0, 1]),
            UseAfterFree,
            "16-byte",
        ),
        (
            |x| {
                call!(cuMemFree_v2(x));
                launch(NULL, kernel(COPY), [1, 1], [x, x]);
            },
            UseAfterFree,
            "thread [0, 0, 0]",
        ),
        (
            |_| {
                let event = record(NULL);
                assert_eq!(
                    [code!(cuEventDestroy_v2(event)), code!(cuEventDestroy_v2(event))],
                    [0, 400]
                );
            },
            DoubleFree,
            "event",
        ),
        (
            |_| {
                let stream = stream();
                assert_eq!(
                    [code!(cuStreamDestroy_v2(stream)), code!(cuStreamQuery(stream))],
                    [0, 400]
                );
            },
            UseAfterFree,
            "stream",
        ),
    ];
    for &(misuse, kind, word) in cases {
        let _gpu = gpu();
        misuse(allocate(16));
        reported(kind, 700, &[word]);
    }
}
