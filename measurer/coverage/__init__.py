"""`measure-worker coverage`: the branches and crashes that a fuzzer's inputs reach."""
