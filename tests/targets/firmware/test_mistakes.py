"""What is wrong with a user's signer or target file is a short message, with their file and line."""

import pytest


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("oops;", "the signer does not build"),
        ("void absent(void); absent();", "undefined reference to `absent'"),
        ("static volatile char table[1 << 20]; table[length] = 1;", "the largest part is table"),
        ("volatile char deep[159000]; deep[length] = 1;", "overflowed its stack"),
        ("volatile char deep[1 << 18]; deep[length] = 1;", "overflowed its stack"),
        (
            '__asm__ volatile(".insn r 0x33, 7, 0x20, a0, a0, a1");',
            "illegal instruction 0x40b57533",
        ),  # Zbb's andn
        ("*(volatile int *)0x7000000 = 1;", "unmapped address 0x7000000"),
        ("__builtin_trap();", "hit a trap"),
        ("for (volatile int stay = 1; stay;);", "does not write the reference's R"),
    ],
)
def test_a_mistake_in_the_code_is_named_with_its_line(signer, tvla, statement, cause):
    place = signer.before_signing(statement)
    outcome = tvla(signer.target())
    outcome.assert_error(3, cause)
    if "stack" in cause:  # the frame is made in the line above
        place = "adapter.c:"
    outcome.assert_error(3, place)


def test_a_missing_function_is_spelled_out(signer, tvla):
    signer.edit("adapter.c", "slhlab_sign", "my_sign")
    tvla(signer.target()).assert_error(3, "none of the sources defines `size_t slhlab_sign(uint8_t *sig")


def test_the_heap_has_the_size_that_the_file_gives(signer, tvla):
    signer.edit("adapter.c", "<string.h>", "<string.h>\n#include <stdlib.h>")
    place = signer.before_signing("char *volatile room = malloc(20000); room[19999] = 1; free(room);")
    tvla(signer.target()).assert_error(
        3, f"raise `heap` in the target file. It was in slhlab_sign at {place}"
    )
    assert tvla(signer.target(heap=30000)).json["verdict"] == "leak"


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("signer.c", "key->sk_prf", "key->sk_seed", "does not write the reference's R"),
        (
            "signer.c",
            "WOTS_PRF, FORS_PRF }",
            "WOTS_PRF, FORS_PRF = 7 }",
            "none of the reference's PRF outputs",
        ),
    ],
)
def test_wrong_code_gets_no_verdict(signer, tvla, file, old, new, cause):
    signer.edit(file, old, new)
    tvla(signer.target()).assert_error(3, cause)


def test_code_of_the_other_standard_gets_a_verdict_only_under_its_name(signer, tvla):
    signer.edit(
        "signer.c",
        "bits(md, tree * FORS_HEIGHT, FORS_HEIGHT);",
        "(md[tree * 6 / 8] | md[tree * 6 / 8 + 1] << 8) >> tree * 6 % 8 & 63 | tree << FORS_HEIGHT;",
    )
    signer.edit("signer.c", "tree << FORS_HEIGHT | (md", "(md")
    tvla(signer.target()).assert_error(3, 'write standard = "sphincs+-3.1"')
    assert tvla(signer.target(standard="SPHINCS+-3.1")).json["verdict"] == "leak"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cflag": []}, "cflags"),
        ({"sources": "src/*.c"}, "matches 'src/*.c'"),
        ({"sources": ["*.c", "*.toml"]}, "neither C, assembly"),
        ({"params": ""}, "lacks params"),
        ({"heap": -1}, "heap must be from 0"),
        ({"standard": "fips204"}, "fips205"),
        ({"prf": "prf"}, "Compilers inline"),
    ],
)
def test_a_mistake_in_the_target_file_is_named(signer, tvla, keys, cause):
    tvla(signer.target(**keys)).assert_error(2, cause)


@pytest.mark.parametrize(
    ("window", "cause"),
    [("function:absent", "no function 'absent'"), ("prf:0", "has no window"), ("0:99999999", "shorter one")],
)
def test_a_window_that_it_lacks_is_refused(signer, tvla, window, cause):
    tvla(signer.target(), "--window", window).assert_error(2, cause)
