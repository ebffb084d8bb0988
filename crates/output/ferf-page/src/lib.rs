//! Flame graphs: a page to explore, and a picture.

mod extras;
pub mod html;
pub mod svg;

use ferf_profile::Kind;

/// How a kind of frame looks, in both.
struct Look {
    kind: Kind,
    legend: &'static str,
    /// Hue, saturation and lightness. Each name moves them a little, so that neighbours stand apart.
    colour: [u32; 3],
}

/// In the order of [`Kind`]. Inlined frames are a paler shade of the code that they are in.
const LOOKS: [Look; 8] = [
    Look { kind: Kind::Thread, legend: "thread", colour: [215, 14, 78] },
    Look { kind: Kind::User, legend: "user", colour: [18, 92, 64] },
    Look { kind: Kind::Kernel, legend: "kernel", colour: [140, 45, 56] },
    Look { kind: Kind::InlinedUser, legend: "inlined", colour: [34, 95, 80] },
    Look { kind: Kind::InlinedKernel, legend: "inlined in kernel", colour: [130, 45, 80] },
    Look { kind: Kind::Unmapped, legend: "unknown", colour: [30, 6, 70] },
    Look { kind: Kind::Cut, legend: "cut short", colour: [285, 55, 76] },
    Look { kind: Kind::Wait, legend: "waiting", colour: [205, 80, 70] },
];
