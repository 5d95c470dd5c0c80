// What a module's header promises is asserted at its end, under SLHLAB_ASSERT. Traces and synthesis are made
// without that define, so registers that serve only an assertion are never counted.
// The reset is synchronous: a promise about the next cycle has `rst_ni` in its condition.
`ifdef SLHLAB_ASSERT
`define ASSERT(name, promise) name: assert property (@(posedge clk_i) promise);
`endif
