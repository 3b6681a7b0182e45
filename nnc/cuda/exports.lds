{ global: NncCudaPlugin; _ZN3nnc8internal18current_provenanceE; local: *; };
