//! SLH-DSA-SHAKE-128f, unprotected. The lab needs only the two functions at the end.
#![no_std]

const N: usize = 16;
const CHAINS: usize = 2 * N + 3;
const WOTS_HASH: u32 = 0;
const WOTS_PK: u32 = 1;
const TREE: u32 = 2;
const FORS_TREE: u32 = 3;
const FORS_ROOTS: u32 = 4;
const WOTS_PRF: u32 = 5;
const FORS_PRF: u32 = 6;
type Value = [u8; N];

mod shake {
    const RATE: usize = 136;

    #[inline(never)]
    fn permute(a: &mut [u64; 25]) {
        let mut lfsr = 1u32;
        for _ in 0..24 {
            let parity: [u64; 5] = core::array::from_fn(|x| (0..5).fold(0, |sum, y| sum ^ a[x + 5 * y]));
            let effect = |x: usize| parity[(x + 4) % 5] ^ parity[(x + 1) % 5].rotate_left(1);
            let (mut b, mut x, mut y) = ([a[0] ^ effect(0); 25], 1, 0);
            for t in 1..=24 {
                b[y + 5 * ((2 * x + 3 * y) % 5)] = (a[x + 5 * y] ^ effect(x)).rotate_left(t * (t + 1) / 2);
                (x, y) = (y, (2 * x + 3 * y) % 5);
            }
            *a = core::array::from_fn(|i| b[i] ^ (!b[i / 5 * 5 + (i + 1) % 5] & b[i / 5 * 5 + (i + 2) % 5]));
            for j in 0..7 {
                a[0] ^= u64::from(lfsr & 1) << ((1 << j) - 1);
                lfsr = lfsr << 1 ^ (lfsr >> 7) * 0x171;
            }
        }
    }

    pub fn digest<const BYTES: usize>(parts: &[&[u8]]) -> [u8; BYTES] {
        let (mut state, mut used) = ([0u64; 25], 0);
        for &byte in parts.iter().copied().flatten() {
            state[used / 8] ^= u64::from(byte) << (used % 8 * 8);
            used = (used + 1) % RATE;
            if used == 0 {
                permute(&mut state);
            }
        }
        state[used / 8] ^= 0x1f << (used % 8 * 8);
        state[RATE / 8 - 1] ^= 1 << 63;
        permute(&mut state);
        core::array::from_fn(|i| (state[i / 8] >> (i % 8 * 8)) as u8)
    }
}

fn bits(data: &[u8], first: usize, count: usize) -> u64 {
    (first..first + count).fold(0, |value, i| value << 1 | u64::from(data[i / 8] >> (7 - i % 8) & 1))
}

#[derive(Clone, Copy)]
struct Place<'a> {
    key: &'a [Value; 4],
    layer: u32,
    tree: u64,
    keypair: u32,
}

impl Place<'_> {
    fn hash(self, kind: u32, height: u32, index: u32, input: &[Value]) -> Value {
        let keypair = if kind == TREE { 0 } else { self.keypair };
        let words = [self.layer, 0, (self.tree >> 32) as u32, self.tree as u32, kind, keypair, height, index];
        shake::digest(&[&self.key[2], words.map(u32::to_be_bytes).as_flattened(), input.as_flattened()])
    }

    fn chain(self, number: u32, steps: u32) -> Value {
        let secret = self.hash(WOTS_PRF, number, 0, &self.key[..1]);
        (0..steps).fold(secret, |value, step| self.hash(WOTS_HASH, number, step, &[value]))
    }

    fn node(self, kind: u32, height: u32, index: u32) -> Value {
        if height > 0 {
            self.hash(kind, height, index, &[0, 1].map(|i| self.node(kind, height - 1, 2 * index + i)))
        } else if kind == FORS_TREE {
            self.hash(kind, 0, index, &[self.hash(FORS_PRF, 0, index, &self.key[..1])])
        } else {
            let leaf = Place { keypair: index, ..self };
            leaf.hash(WOTS_PK, 0, 0, &core::array::from_fn::<_, CHAINS, _>(|i| leaf.chain(i as u32, 15)))
        }
    }

    /// Gives out the authentication path of a leaf, and returns the root.
    fn climb(self, kind: u32, heights: u32, leaf: u32, out: &mut impl FnMut(Value)) -> Value {
        (0..heights).fold(self.node(kind, 0, leaf), |value, height| {
            let (index, other) = (leaf >> height, self.node(kind, height, leaf >> height ^ 1));
            out(other);
            self.hash(
                kind,
                height + 1,
                index / 2,
                &if index % 2 == 0 { [value, other] } else { [other, value] },
            )
        })
    }
}

fn sign(key: &[Value; 4], message: &[u8], opt_rand: &Value, mut out: impl FnMut(Value)) {
    let r: Value = shake::digest(&[&key[1], opt_rand, message]);
    out(r);
    let digest: [u8; 34] = shake::digest(&[&r, &key[2], &key[3], message]);
    let mut at = Place { key, layer: 0, tree: bits(&digest, 201, 63), keypair: bits(&digest, 269, 3) as u32 };
    let roots: [Value; 33] = core::array::from_fn(|tree| {
        let leaf = (tree as u32) << 6 | bits(&digest, 6 * tree, 6) as u32;
        out(at.hash(FORS_PRF, 0, leaf, &key[..1]));
        at.climb(FORS_TREE, 6, leaf, &mut out)
    });
    let mut root = at.hash(FORS_ROOTS, 0, 0, &roots);
    while at.layer < 22 {
        let digit = |i| bits(&root, 4 * i, 4) as u32;
        let checksum: u32 = (0..2 * N).map(|i| 15 - digit(i)).sum();
        for i in 0..CHAINS {
            out(at
                .chain(i as u32, if i < 2 * N { digit(i) } else { checksum >> (4 * (CHAINS - 1 - i)) & 15 }));
        }
        root = at.climb(TREE, 3, at.keypair, &mut out);
        at = Place { key, layer: at.layer + 1, tree: at.tree >> 3, keypair: at.tree as u32 % 8 };
    }
}

static mut KEY: *const [Value; 4] = core::ptr::null();

#[no_mangle]
unsafe extern "C" fn slhlab_load_key(sk: *const [Value; 4], _n: usize) {
    KEY = sk;
}

#[no_mangle]
unsafe extern "C" fn slhlab_sign(
    sig: *mut Value,
    message: *const u8,
    length: usize,
    opt_rand: &Value,
) -> usize {
    let mut count = 0;
    sign(&*KEY, core::slice::from_raw_parts(message, length), opt_rand, |value| {
        sig.add(count).write(value);
        count += 1;
    });
    count * N
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    extern "C" {
        fn abort() -> !; // the lab's, which ends the run and names the line
    }
    unsafe { abort() }
}
