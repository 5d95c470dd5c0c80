// The mask generator: 128 bits a cycle from two Trivium instances, whose IVs differ in one bit.
//
// The host or a TRNG writes a 160-bit seed: the key, then the IV. `remask_i` then runs Trivium's warm-up, fills
// the guards, and asks for the 25 loads that shift fresh masks into every lane. Each output is used once:
// `used_i` replaces it.
module keccak_masks (
    input  logic         clk_i,
    input  logic         rst_ni,
    input  logic         write_i,     // a register write, for the seed
    input  logic [  7:0] register_i,
    input  logic [ 31:0] wdata_i,
    input  logic         off_i,       // for the positive control: all masks are zero
    input  logic         remask_i,    // one cycle, which 45 of `busy_o` follow
    input  logic         used_i,      // `random_o` is taken at this edge
    output logic         busy_o,
    output logic         guards_o,    // the first output after the warm-up is for the guards
    output logic         fill_o,      // the last 25 of them: load the state
    output logic         filled_o,    // the very last
    output logic [127:0] random_o     // from a register, so free of glitches
);
  localparam logic [5:0] LeadIn = 6'(soc_map::MASKS_LEAD_IN), Lanes = 25;

  logic [159:0] seed_q;
  logic [  5:0] remaining_q;

  always_ff @(posedge clk_i) begin
    if (write_i)
      for (int i = 0; i < 5; i++) if (register_i == 8'(soc_map::REG_MASK_SEED + i)) seed_q[32*i+:32] <= wdata_i;
    if (busy_o) remaining_q <= remaining_q - 1;
    if (remask_i) remaining_q <= LeadIn + Lanes;
    if (!rst_ni) remaining_q <= 0;
  end

  assign busy_o   = remaining_q != 0;
  assign guards_o = remaining_q == Lanes + 1;
  assign fill_o   = busy_o && remaining_q <= Lanes;
  assign filled_o = remaining_q == 1;

  for (genvar i = 0; i < 2; i++) begin : g_stream
    keccak_trivium u_trivium (
        .clk_i,
        .init_i  (remask_i),
        .key_i   (seed_q[79:0]),
        .iv_i    (seed_q[159:80] ^ 80'(i)),
        .step_i  (busy_o || used_i),
        .mute_i  (off_i),
        .stream_o(random_o[64*i+:64])
    );
  end
endmodule
