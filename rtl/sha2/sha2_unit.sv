// SHA-256 and SHA-512 for SLH-DSA (FIPS 205, section 11.2), unmasked.
//
// A tweakable hash starts from the saved PK.seed midstate. This module then feeds the core 32 bits a cycle:
// the compressed address; SK.seed, the previous output or the firmware's words; and the padding. The address
// is 22 bytes long, so everything after it passes through a 16-bit delay. A raw stream goes straight through.
// PRF and chains are for SHA-256 only, as in the standard.
module sha2_unit #(
    parameter bit Sha512 = 1
) (
    input logic clk_i,
    input logic rst_ni,

    input logic         wide_i,     // SHA-512
    input logic [  1:0] size_i,     // n / 8 - 2
    input logic [223:0] adrs_i,
    input logic [255:0] sk_seed_i,  // whole, not in shares
    input logic [ 31:0] wdata_i,

    input  logic         load_i,     // starts a hash; the next three are held until it ends
    input  logic         tweak_i,    // the midstate and the address, or else a raw stream
    input  logic         prf_i,      // then SK.seed and the padding
    input  logic         chain_i,    // or the previous output and the padding
    input  logic         absorb_i,   // takes `wdata_i`
    input  logic         pad_i,
    input  logic         save_i,     // keeps the state as the midstate
    input  logic         capture_i,  // `staged_o` has the digest from the next cycle
    input  logic         window_i,   // SHA-512's second half
    output logic         busy_o,     // no load or other order may come
    output logic         last_o,     // a padded hash's last cycle
    output logic [255:0] staged_o
);
  enum logic [2:0] {Stream, Address, Value, Marker, Zeros, Drain} phase_q;  // what feeds the core, in this order

  function automatic logic [31:0] swap(logic [31:0] word);
    swap = {word[7:0], word[15:8], word[23:16], word[31:24]};
  endfunction

  logic [2:0] item_q;
  logic [4:0] position_q;  // within the block, in words
  logic [9:0] words_q;  // fed before the padding
  logic [15:0] delayed_q;
  logic [31:0] high_q;
  logic [255:0] previous_q, staged_q;
  logic delay_q, length_fits_q;

  logic wide, ready256, ready512, last256, last512, ready, feed, block_ends;
  logic [255:0] digest256;
  logic [511:0] digest512;
  assign wide = Sha512 && wide_i;
  assign ready = ready256 && ready512;
  assign feed = phase_q == Stream ? absorb_i : phase_q != Drain && ready;
  assign block_ends = position_q == (wide ? 31 : 15);
  assign busy_o = phase_q != Stream || !ready || last256 || last512;
  assign last_o = phase_q == Drain && (last256 || last512);

  logic [63:0] tree;
  logic [31:0] item, word;
  assign tree = {adrs_i[63:32], adrs_i[95:64]};

  always_comb begin
    case (phase_q)
      Stream: item = swap(wdata_i);
      Address:
      case (item_q)
        0: item = tree[55:24];
        1: item = {tree[23:0], adrs_i[96+:8]};
        2: item = adrs_i[128+:32];
        3: item = adrs_i[160+:32];
        default: item = adrs_i[192+:32];
      endcase
      Value: item = prf_i ? swap(sk_seed_i[32*item_q+:32]) : previous_q[32*item_q+:32];
      Marker: item = 32'h80000000;
      // The length in bits counts the midstate's block and the delayed half word.
      default: item = block_ends && length_fits_q ? {1'b0, words_q + (wide ? 10'd32 : 10'd16), 5'd16, 16'b0} : 0;
    endcase
    word = delay_q ? {delayed_q, item[31:16]} : item;
  end

  always_ff @(posedge clk_i) begin
    if (feed) begin
      delayed_q <= item[15:0];
      high_q <= word;
      position_q <= block_ends ? 0 : position_q + 1;
      item_q <= item_q + 1;
      if (phase_q < Marker) words_q <= words_q + 1;
      case (phase_q)
        Address:
        if (item_q == 4) begin
          phase_q <= prf_i || chain_i ? Value : Stream;
          item_q  <= 0;
        end
        Value: if (item_q == {size_i + 2'd1, 1'b1}) phase_q <= Marker;
        Marker: begin
          phase_q <= Zeros;
          length_fits_q <= block_ends || position_q < (wide ? 28 : 14);
        end
        Zeros:
        if (block_ends) begin
          if (length_fits_q) phase_q <= Drain;
          length_fits_q <= 1'b1;
        end
        default: ;
      endcase
    end
    if (last_o) phase_q <= Stream;
    if (pad_i) phase_q <= Marker;
    if (load_i) begin
      phase_q <= tweak_i ? Address : Stream;
      delay_q <= tweak_i;
      delayed_q <= {adrs_i[7:0], tree[63:56]};
      {item_q, position_q, words_q} <= 0;
      previous_q <= digest256;
    end
    if (capture_i)
      for (int i = 0; i < 8; i++)
      staged_q[32*i+:32] <= swap(
          !wide ? digest256[32*i+:32] : window_i ? digest512[256+32*(i^1)+:32] : digest512[32*(i^1)+:32]
      );
    if (!rst_ni) phase_q <= Stream;
  end
  assign staged_o = staged_q;

  sha2_core #(
      .Width(32)
  ) u_sha256 (
      .clk_i,
      .rst_ni,
      .start_i   (load_i && !wide),
      .midstate_i(tweak_i),
      .save_i    (save_i && !wide),
      .valid_i   (feed && !wide),
      .word_i    (word),
      .ready_o   (ready256),
      .last_o    (last256),
      .digest_o  (digest256)
  );

  if (Sha512) begin : g_sha512
    sha2_core #(
        .Width(64)
    ) u_sha512 (
        .clk_i,
        .rst_ni,
        .start_i   (load_i && wide),
        .midstate_i(tweak_i),
        .save_i    (save_i && wide),
        .valid_i   (feed && wide && position_q[0]),
        .word_i    ({high_q, word}),
        .ready_o   (ready512),
        .last_o    (last512),
        .digest_o  (digest512)
    );
  end else begin : g_no_sha512
    assign {ready512, last512, digest512} = {1'b1, 513'b0};
    logic unused;
    assign unused = ^high_q;
  end

  // The compressed address keeps one byte of the layer and of the type.
  logic unused;
  assign unused = ^{adrs_i[31:8], adrs_i[127:104]};
endmodule
