// The hash unit as the core sees it: a write queue, the address, and a sequencer that runs whole chains.
//
// Writes wait in a one-entry queue and take effect in order, so the next command is ready when the current
// one ends. The core stalls when it writes to a full queue, or reads a result that is not there yet.
// A hash in a chain takes 25 cycles on Keccak and 67 on SHA-256; a command adds one. No timing depends on data.
module hash_unit #(
    parameter int KeccakShares = 3,
    parameter bit Sha256 = 1,
    parameter bit Sha512 = 1
) (
    input logic clk_i,
    input logic rst_ni,

    input  logic        req_i,       // held until `ready_o`
    input  logic        write_i,
    input  logic [ 7:0] register_i,  // a REG_ index; a read uses its low four bits alone
    input  logic [31:0] wdata_i,     // keys come one share at a time
    output logic        ready_o,
    output logic [31:0] rdata_o,     // with `ready_o`: a word of the result or the tap, never of a key

    output logic         begin_o,  // a tweakable hash is loaded at the coming edge
    output logic         end_o,    // this is a hash's last cycle
    output logic [223:0] adrs_o    // laid out as in hash_address
);
  localparam logic [2:0] WotsHash = 0, WotsPrf = 5, ForsPrf = 6;

  logic queued_q;
  logic [7:0] register_q;
  logic [31:0] data_q;

  enum logic [2:0] {Idle, Load, Pad, Run, Finish, Save, Remask} state_q;
  logic [2:0] op_q, type_q;
  logic [1:0] core_q, size_q;
  logic [3:0] steps_q, tap_step_q, step_q;
  logic [4:0] rounds_q;
  logic [5:0] rate_q;
  logic masks_off_q, tap_enable_q, tap_hit_q;

  logic keccak_busy, keccak_last, sha2_busy, sha2_last, result_free, result_full;
  logic finish, pop, command, last_round, last_step, is_prf;
  assign finish = state_q == Finish && result_free;
  assign pop = queued_q && (state_q == Idle || finish) && !keccak_busy && !sha2_busy;
  assign command = pop && register_q == 8'(soc_map::REG_COMMAND);
  assign last_round = state_q == Run && (keccak_last || sha2_last);
  assign last_step = step_q == steps_q;
  assign is_prf = op_q == 3'(soc_map::OP_SECRET) && step_q == 0;
  assign ready_o = write_i ? !queued_q || pop : result_full;

  always_ff @(posedge clk_i) begin
    if (pop) queued_q <= 1'b0;
    if (req_i && write_i && ready_o) begin
      queued_q <= 1'b1;
      register_q <= register_i;
      data_q <= wdata_i;
    end

    if (pop && register_q == 8'(soc_map::REG_CONFIG)) begin
      size_q <= data_q[soc_map::CONFIG_SIZE+:2];
      masks_off_q <= data_q[soc_map::CONFIG_MASKS_OFF];
      rounds_q <= data_q[soc_map::CONFIG_ROUNDS+:5];
      rate_q <= data_q[soc_map::CONFIG_RATE+:6];
    end

    case (state_q)
      Load: state_q <= op_q == 3'(soc_map::OP_SECRET) || step_q != 0 ? Run : Idle;
      Pad: state_q <= Run;
      Run: if (last_round) state_q <= last_step ? Finish : Load;
      Finish: if (finish) state_q <= Idle;
      default: state_q <= Idle;
    endcase
    if (state_q == Load || finish) tap_hit_q <= 1'b0;
    if (last_round) begin
      step_q <= step_q + 1;
      tap_hit_q <= tap_enable_q && step_q == tap_step_q;
    end

    if (command) begin
      op_q <= data_q[soc_map::FIELD_OP+:3];
      core_q <= data_q[soc_map::FIELD_CORE+:2];
      type_q <= data_q[soc_map::FIELD_TYPE+:3];
      steps_q <= data_q[soc_map::FIELD_STEPS+:4];
      tap_step_q <= data_q[soc_map::FIELD_TAP_STEP+:4];
      tap_enable_q <= data_q[soc_map::FIELD_TAP_ENABLE];
      step_q <= 0;
      case (data_q[soc_map::FIELD_OP+:3])
        3'(soc_map::OP_CLOSE): state_q <= Pad;
        3'(soc_map::OP_EMIT): state_q <= Finish;
        3'(soc_map::OP_SAVE): state_q <= Save;
        3'(soc_map::OP_REMASK): state_q <= Remask;
        default: state_q <= Load;
      endcase
    end

    if (!rst_ni) begin
      queued_q <= 1'b0;
      state_q <= Idle;
      tap_hit_q <= 1'b0;
    end
  end

  // What a load puts into a core: nothing (a raw stream), PK.seed and ADRS (tweak), and after them
  // SK.seed or the previous output.
  logic load, tweak, chain, emit, absorb, capture, on_keccak;
  assign load = state_q == Load;
  assign chain = step_q != 0;
  assign tweak = op_q <= 3'(soc_map::OP_CLOSE);
  assign emit = op_q == 3'(soc_map::OP_EMIT);
  assign absorb = pop && register_q == 8'(soc_map::REG_DATA);
  assign capture = finish || (load && tap_hit_q);
  assign on_keccak = core_q == 2'(soc_map::CORE_KECCAK);

  hash_address u_address (
      .clk_i,
      .write_i     (pop),
      .register_i  (register_q),
      .wdata_i     (data_q),
      .type_i      (!is_prf ? type_q : type_q == WotsHash ? WotsPrf : ForsPrf),
      .next_index_i(last_round && (type_q == WotsHash ? !is_prf : last_step)),
      .next_chain_i(last_round && type_q == WotsHash && last_step),
      .adrs_o
  );
  assign begin_o = load && tweak;
  assign end_o   = last_round;

  localparam int KeyShares = KeccakShares == 3 ? 3 : 1;
  logic [256*KeyShares-1:0] sk_seed;
  logic [255:0] keccak_staged, sha2_staged;
  logic [3:0] refresh_sk_seed;
  logic [127:0] random;

  hash_key #(
      .Shares(KeyShares),
      .Base  (soc_map::REG_SK_SEED)
  ) u_sk_seed (
      .clk_i,
      .write_i   (pop),
      .register_i(register_q),
      .wdata_i   (data_q),
      .refresh_i (refresh_sk_seed),
      .random_i  (random),
      .shares_o  (sk_seed)
  );

  if (KeccakShares != 0) begin : g_keccak
    keccak_unit #(
        .Shares(KeccakShares)
    ) u_keccak (
        .clk_i,
        .rst_ni,
        .write_i          (pop),
        .register_i       (register_q),
        .wdata_i          (data_q),
        .size_i           (size_q),
        .rounds_i         (rounds_q),
        .rate_i           (rate_q),
        .masks_off_i      (masks_off_q),
        .adrs_i           (adrs_o),
        .sk_seed_i        (sk_seed),
        .refresh_sk_seed_o(refresh_sk_seed),
        .random_o         (random),
        .load_i           (on_keccak && load),
        .tweak_i          (tweak),
        .prf_i            (is_prf),
        .chain_i          (chain),
        .keyed_i          (op_q == 3'(soc_map::OP_KEYED)),
        .absorb_i         (on_keccak && absorb),
        .pad_i            (on_keccak && state_q == Pad),
        .remask_i         (state_q == Remask),
        .capture_i        (on_keccak && capture),
        .window_i         (emit ? type_q : 3'd0),
        .busy_o           (keccak_busy),
        .last_o           (keccak_last),
        .staged_o         (keccak_staged)
    );
  end else begin : g_no_keccak
    assign {keccak_busy, keccak_last, keccak_staged, refresh_sk_seed, random} = 0;
    logic unused;
    assign unused = ^{rounds_q, rate_q, masks_off_q};
  end

  if (Sha256) begin : g_sha2
    sha2_unit #(
        .Sha512(Sha512)
    ) u_sha2 (
        .clk_i,
        .rst_ni,
        .wide_i   (core_q == 2'(soc_map::CORE_SHA512)),
        .size_i   (size_q),
        .adrs_i   (adrs_o),
        // Shares never reach this unmasked unit.
        .sk_seed_i(KeyShares == 1 ? sk_seed[255:0] : 256'b0),
        .wdata_i  (data_q),
        .load_i   (!on_keccak && load),
        .tweak_i  (tweak),
        .prf_i    (is_prf),
        .chain_i  (chain),
        .absorb_i (!on_keccak && absorb),
        .pad_i    (!on_keccak && state_q == Pad),
        .save_i   (state_q == Save),
        .capture_i(!on_keccak && capture),
        .window_i (emit && type_q[0]),
        .busy_o   (sha2_busy),
        .last_o   (sha2_last),
        .staged_o (sha2_staged)
    );
  end else begin : g_no_sha2
    assign {sha2_busy, sha2_last, sha2_staged} = 0;
  end

  hash_result u_result (
      .clk_i,
      .rst_ni,
      .on_keccak_i    (on_keccak),
      .keccak_staged_i(keccak_staged),
      .sha2_staged_i  (sha2_staged),
      .finish_i       (finish),
      .tapped_i       (tap_enable_q),
      .tap_is_last_i  (tap_hit_q),
      .free_o         (result_free),
      .full_o         (result_full),
      .read_i         (req_i && !write_i),
      .word_i         (register_i[3:0]),
      .rdata_o
  );

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  logic [7:0] age_q;  // cycles since the last load
  always_ff @(posedge clk_i) age_q <= load ? 1 : age_q + 1;

  `ASSERT(hash_takes_fixed_time, end_o && (is_prf || chain) |-> age_q + 1 == (on_keccak ? 25 : 67))
  `ASSERT(chain_never_waits, rst_ni && end_o && !last_step |=> load)
  `ASSERT(write_is_kept, rst_ni && queued_q && !pop |=> queued_q && $stable({register_q, data_q}))
  `ASSERT(keys_are_unreadable, rdata_o == 32'({u_result.tap_q, u_result.result_q} >> 32 * register_i[3:0]))
  if (Sha256 && KeyShares == 3) begin : g_promises
    `ASSERT(sha2_sees_no_share, g_sha2.u_sha2.sk_seed_i == 0)
  end
`endif
endmodule
