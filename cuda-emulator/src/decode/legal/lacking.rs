//! The forms that PTX has and the emulator does not.

/// Opcodes and a pattern, written as in a [`Rule`](super::Rule). This list is consulted only after
/// a decoder has failed, so a pattern may also match forms that do run.
pub(super) const LACKING: &[(&str, &str)] = &[
    // Tensor cores, and the copies and barriers that feed them.
    ("mma wmma wgmma tcgen05 ldmatrix stmatrix movmatrix tensormap mbarrier setmaxnreg elect", ""),
    ("cp", "bulk|mbarrier"),
    ("fence membar", "proxy|mbarrier_init|sync_restrict::shared::cta"),
    // Clusters, and memory that several GPUs share.
    ("mapa getctarank clusterlaunchcontrol multimem", ""),
    ("barrier", "cluster"),
    ("fence", "sync_restrict::shared::cluster"),
    ("ld st atom red cvta isspacep", "shared::cluster|async|bulk|unified"),
    // Arithmetic.
    ("cvt", "tf32|pack|rs|ue8m0x2|e2m1x2|e2m3x2|e3m2x2"),
    ("add sub mul fma", "f32x2|oob"),
    ("add sub fma", "f32 half|bfloat"),
    ("min max", "xorsign|abs"),
    ("min max", "f32 !sat|relu"),
    ("mad mad24", "hi sat s32"),
    ("lop3", "and|or"),
    ("redux", "f32"),
    ("atom red", "v2|v4|v8|b128"),
    ("vadd vsub vabsdiff vmin vmax vshl vshr vmad vset", ""),
    ("vadd2 vsub2 vavrg2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 vmin4 vmax4 vset4", ""),
    ("vabsdiff2 vabsdiff4", "!bits !sat"),
    // Cubemaps, offsets, formatted stores and queries.
    ("tex tld4 txq suld sust sured suq istypep", ""),
    ("alloca stacksave stackrestore applypriority discard pmevent", ""),
];
