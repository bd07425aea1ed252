"""What was measured: numbers, kinds and the runtimes' own messages. No verdict, no sentence."""
