// SHAKE256 for SLH-DSA, and the raw permutation, at one round a cycle, in one or three shares.
//
// A load takes one cycle. With `prf_i` or `chain_i` it is a whole padded block, and the rounds follow.
// Otherwise words are absorbed one a cycle, and the rounds follow a full block or `pad_i`.
//
// Masking. `remask_i` seeds the generator, fills the guards and the state's masks and refreshes the keys, in 70 cycles.
// From then on the state's sharing stays uniform through rounds (keccak_chi) and loads (keccak_state), and
// every permutation refreshes the shares of both keys, so no sharing of a key is used twice.
//
// While the state derives from a key, it runs 24 rounds at SHAKE256's rate, and only its first n bytes can
// be captured, after a permutation. Otherwise the permutation could be inverted to read the key.
module keccak_unit #(
    parameter int Shares = 3
) (
    input logic clk_i,
    input logic rst_ni,

    input logic        write_i,     // a register write, for PK.seed, SK.prf and the masks' seed
    input logic [ 7:0] register_i,
    input logic [31:0] wdata_i,

    input  logic [           1:0] size_i,             // n / 8 - 2
    input  logic [           4:0] rounds_i,           // of a raw stream, like its rate in words
    input  logic [           5:0] rate_i,
    input  logic                  masks_off_i,
    input  logic [         223:0] adrs_i,
    input  logic [256*Shares-1:0] sk_seed_i,          // share s is at [256 * s +: 256]
    output logic [           3:0] refresh_sk_seed_o,  // its lane that must take `random_o` at this edge
    output logic [         127:0] random_o,

    input  logic         load_i,     // the next four say what, as in keccak_format
    input  logic         tweak_i,
    input  logic         prf_i,
    input  logic         chain_i,
    input  logic         keyed_i,
    input  logic         absorb_i,   // takes `wdata_i`, which is public
    input  logic         pad_i,
    input  logic         remask_i,
    input  logic         capture_i,  // stages the output, or 32 bytes of a raw state
    input  logic [  2:0] window_i,
    output logic         busy_o,     // no write, load or other order may come
    output logic         last_o,     // round 23 runs
    output logic [255:0] staged_o    // recombined, from the cycle after `capture_i`
);
  localparam logic [5:0] ShakeRate = 34;

  logic running_q, raw_q, permuted_q;
  logic [4:0] round_q;
  logic [5:0] position_q;
  logic remasking, guards, fill, filled;

  logic block_full, start;
  assign block_full = position_q + 1 == (raw_q ? rate_i : ShakeRate);
  assign start = (load_i && (prf_i || chain_i)) || pad_i || (absorb_i && block_full) || filled;
  assign busy_o = running_q || remasking;
  assign last_o = running_q && round_q == 23;

  always_ff @(posedge clk_i) begin
    if (running_q) round_q <= round_q + 1;
    if (last_o) begin
      running_q  <= 1'b0;
      permuted_q <= 1'b1;
    end
    if (absorb_i) position_q <= position_q + 1;
    if (load_i) begin
      raw_q <= !tweak_i && !keyed_i;
      permuted_q <= 1'b0;
      position_q <= (tweak_i ? 6'd8 : 6'd0) + (tweak_i || keyed_i ? 6'd4 + {3'b0, size_i, 1'b0} : 6'd0);
    end
    if (start) begin
      running_q <= 1'b1;
      round_q <= absorb_i && raw_q ? 24 - rounds_i : 0;
      position_q <= 0;
    end
    if (!rst_ni) begin
      running_q <= 1'b0;
      raw_q <= 1'b0;
      permuted_q <= 1'b0;
    end
  end

  logic [255:0] pk_seed;
  logic [256*Shares-1:0] sk_prf;
  hash_key #(
      .Shares(1),
      .Base  (soc_map::REG_PK_SEED)
  ) u_pk_seed (
      .clk_i,
      .write_i,
      .register_i,
      .wdata_i,
      .refresh_i(4'b0),
      .random_i (128'b0),
      .shares_o (pk_seed)
  );

  if (Shares == 3) begin : g_masked
    // Rounds 0 to 3 refresh the lanes of SK.seed, and rounds 4 to 7 those of SK.prf.
    logic [7:0] refresh;
    assign refresh = running_q && round_q < 8 ? 8'b1 << round_q[2:0] : 8'b0;
    assign refresh_sk_seed_o = refresh[3:0];

    hash_key #(
        .Shares(3),
        .Base  (soc_map::REG_SK_PRF)
    ) u_sk_prf (
        .clk_i,
        .write_i,
        .register_i,
        .wdata_i,
        .refresh_i(refresh[7:4]),
        .random_i (random_o),
        .shares_o (sk_prf)
    );

    keccak_masks u_masks (
        .clk_i,
        .rst_ni,
        .write_i,
        .register_i,
        .wdata_i,
        .off_i   (masks_off_i),
        .remask_i,
        .used_i  (load_i || refresh != 0),
        .busy_o  (remasking),
        .guards_o(guards),
        .fill_o  (fill),
        .filled_o(filled),
        .random_o
    );
  end else begin : g_plain
    assign {remasking, guards, fill, filled, refresh_sk_seed_o, random_o, sk_prf} = 0;
    logic unused;
    assign unused = masks_off_i ^ remask_i;
  end

  logic [3:0] capture_lanes;
  assign capture_lanes = !capture_i ? 4'b0000 : raw_q ? 4'b1111
                       : permuted_q ? {size_i[1], size_i != 0, 2'b11} : 4'b0000;

  keccak_state #(
      .Shares(Shares)
  ) u_state (
      .clk_i,
      .round_i   (running_q),
      .number_i  (round_q),
      .guards_i  (guards),
      .load_i    (load_i || fill),
      .size_i,
      .tweak_i   (load_i && tweak_i),
      .prf_i     (load_i && prf_i),
      .chain_i   (load_i && chain_i),
      .keyed_i   (load_i && keyed_i),
      .pk_seed_i (pk_seed),
      .adrs_i,
      .sk_seed_i,
      .sk_prf_i  (sk_prf),
      .random_i  (random_o),
      .absorb_i  (absorb_i || pad_i),
      .pad_i,
      .position_i(position_q),
      .word_i    (pad_i ? 32'h1f : wdata_i),
      .capture_i (capture_lanes),
      .window_i  (raw_q ? window_i : 3'd0),
      .staged_o
  );

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  `ASSERT(one_round_a_cycle, rst_ni && running_q && !last_o |=> running_q && round_q == $past(round_q) + 1)
  `ASSERT(quiet_while_busy, busy_o |-> !(write_i || load_i || absorb_i || pad_i || remask_i || capture_i))

  // What keeps a key from being read back through the state.
  `ASSERT(key_is_never_raw, load_i && (prf_i || chain_i || keyed_i) |=> !raw_q && !permuted_q)
  `ASSERT(key_gets_all_rounds, $rose(running_q) && !raw_q |-> round_q == 0)
  `ASSERT(only_output_is_staged, capture_lanes != 0 && !raw_q |-> permuted_q && capture_lanes < 4 << size_i)

  if (Shares == 3) begin : g_promises
    logic [7:0] taken, stale_q;  // lanes of the two keys: loaded now, and loaded since their last refresh
    logic [10:0] users;
    assign taken = {{4{load_i && keyed_i}}, {4{load_i && prf_i}}};
    assign users = {load_i, guards, fill, g_masked.refresh};
    always_ff @(posedge clk_i) stale_q <= rst_ni ? stale_q & ~g_masked.refresh | taken : 0;

    `ASSERT(sharing_is_used_once, (taken & stale_q) == 0)
    `ASSERT(key_meets_masks, taken != 0 && !masks_off_i |-> random_o != 0)
    `ASSERT(mask_has_one_user, $onehot0(users))
    `ASSERT(mask_is_replaced, users != 0 && random_o != 0 |=> !$stable(random_o))
  end
`endif
endmodule
