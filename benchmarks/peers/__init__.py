"""What xtimer is compared with. Each makes `count` signed POSTs, due `gap` seconds apart."""
