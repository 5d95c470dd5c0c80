// The Keccak state in one or three shares (a, b, c), with everything that writes it, and its staging register.
//
// The logic in front of share a sees only shares a and b; that of b only b and c; that of c only c and a.
// Public data enters share a.
//
// A load keeps the sharing uniform without 3,200 new random bits. Lane i takes the old shares b and c of
// lane i + 1 as its masks, and the last lane takes 128 fresh bits. A lane must not keep its own masks:
// the toggles of share a would then be the old value XOR the new one, unmasked. The masks are rotated by half a
// lane, since theta brings neighbouring lanes of one slice together, and with them a mask's old and new place.
module keccak_state #(
    parameter int Shares = 3
) (
    input logic clk_i,

    input logic       round_i,   // a round goes before a load, and a load before absorbing
    input logic [4:0] number_i,
    input logic       guards_i,  // the guards take four bits of `random_i`

    input logic                  load_i,     // takes the block that keccak_format makes of these
    input logic [           1:0] size_i,
    input logic                  tweak_i,
    input logic                  prf_i,
    input logic                  chain_i,
    input logic                  keyed_i,
    input logic [         255:0] pk_seed_i,
    input logic [         223:0] adrs_i,
    input logic [256*Shares-1:0] sk_seed_i,  // share s of a key is at [256 * s +: 256]
    input logic [256*Shares-1:0] sk_prf_i,
    input logic [         127:0] random_i,   // fresh for each load

    input logic        absorb_i,    // adds the public `word_i` to share a
    input logic        pad_i,       // with it, also the last bit of SHAKE256's padding
    input logic [ 5:0] position_i,  // in words
    input logic [31:0] word_i,

    input  logic [  3:0] capture_i,  // one bit for each lane of the staging register
    input  logic [  2:0] window_i,   // which 32 bytes of the state
    output logic [255:0] staged_o    // the XOR of the staged shares, from the next cycle
);
  logic [1600*Shares-1:0] state  /*verilator split_var*/;
  logic [1600*Shares-1:0] rounded  /*verilator split_var*/;
  logic [256*Shares-1:0] staged  /*verilator split_var*/;

  keccak_round #(
      .Shares(Shares)
  ) u_round (
      .clk_i,
      .enable_i(round_i),
      .fill_i  (guards_i),
      .random_i({random_i[65:64], random_i[1:0]}),
      .number_i,
      .state_i (state),
      .state_o (rounded)
  );

  for (genvar s = 0; s < Shares; s++) begin : g_share
    logic [1599:0] block  /*verilator split_var*/;
    keccak_format #(
        .Public(s == 0)
    ) u_format (
        .size_i,
        .tweak_i,
        .prf_i,
        .chain_i,
        .keyed_i,
        .pk_seed_i,
        .adrs_i,
        .sk_seed_i (sk_seed_i[256*s+:256]),
        .sk_prf_i  (sk_prf_i[256*s+:256]),
        .previous_i({state[1600*s+192+:64], state[1600*s+128+:64], state[1600*s+64+:64], state[1600*s+:64]}),
        .block_o   (block)
    );

    for (genvar i = 0; i < 25; i++) begin : g_lane
      (* dont_touch = "true" *) logic [63:0] lane_q;
      logic [63:0] mask, after_round, after_load;

      if (Shares == 1) begin : g_unmasked
        assign mask = 0;
      end else if (i == 24) begin : g_fresh
        assign mask = (s != 2 ? random_i[63:0] : 64'b0) ^ (s != 0 ? random_i[127:64] : 64'b0);
      end else begin : g_neighbour
        logic [63:0] old;
        assign old  = (s != 2 ? state[1600+64*(i+1)+:64] : 64'b0) ^ (s != 0 ? state[3200+64*(i+1)+:64] : 64'b0);
        assign mask = {old[31:0], old[63:32]};
      end

      assign after_round = rounded[1600*s+64*i+:64];
      assign after_load  = block[64*i+:64] ^ mask;

      always_ff @(posedge clk_i)
        if (round_i) begin
          lane_q <= after_round;
        end else if (load_i) begin
          lane_q <= after_load;
        end else if (s == 0 && absorb_i) begin
          if (position_i == 6'(2 * i)) lane_q[31:0] <= lane_q[31:0] ^ word_i;
          if (position_i == 6'(2 * i + 1)) lane_q[63:32] <= lane_q[63:32] ^ word_i;
          if (i == 16 && pad_i) lane_q[63] <= !lane_q[63];
        end

      assign state[1600*s+64*i+:64] = lane_q;
    end

    for (genvar i = 0; i < 4; i++) begin : g_staged
      (* dont_touch = "true" *) logic [63:0] staged_q;

      always_ff @(posedge clk_i)
        if (capture_i[i])
          case (window_i)
            0: staged_q <= state[1600*s+64*i+:64];
            1: staged_q <= state[1600*s+64*(i+4)+:64];
            2: staged_q <= state[1600*s+64*(i+8)+:64];
            3: staged_q <= state[1600*s+64*(i+12)+:64];
            4: staged_q <= state[1600*s+64*(i+16)+:64];
            5: staged_q <= state[1600*s+64*(i+20)+:64];
            default: staged_q <= i == 0 ? state[1600*s+64*24+:64] : 64'b0;
          endcase

      assign staged[256*s+64*i+:64] = staged_q;
    end
  end

  for (genvar i = 0; i < 4; i++) begin : g_output
    if (Shares == 3) begin : g_recombine
      assign staged_o[64*i+:64] = staged[64*i+:64] ^ staged[256+64*i+:64] ^ staged[512+64*i+:64];
    end else begin : g_plain
      assign staged_o[64*i+:64] = staged[64*i+:64];
    end
  end

  logic unused;
  assign unused = Shares == 1 && random_i[0] && random_i[127:1] != 0;

`ifdef SLHLAB_ASSERT
  `include "assert.svh"
  for (genvar i = 0; i < (Shares == 3 ? 25 : 0); i++) begin : g_promises
    logic [63:0] a, b, c;
    assign {a, b, c} = {g_share[0].g_lane[i].mask, g_share[1].g_lane[i].mask, g_share[2].g_lane[i].mask};

    `ASSERT(masks_cancel, load_i |-> (a ^ b ^ c) == 0)
    `ASSERT(lane_changes_masks, load_i && a != 0 |-> a != state[1600+64*i+:64])
  end
`endif
endmodule
