package recording

import "testing"

func TestPlay(t *testing.T) {
	recorded := files{
		pageFile("b", 1): page(1), pageFile("b", 2): "", pageFile("b", 3): page(3), pageFile("b", 4): page(4), pageFile("b", 20): page(20),
		pageFile("a", 0): page(0), pageFile("a", 6): page(6), pageFile("a", 12): page(12),
		"a/engine.json": `{"left_at":"2027-01-15T08:00:20Z"}`,
	}
	checkPlay(t, open(t, recorded.folder(t)),
		"0s a=0 b=starting",
		"1s a=0 b=1",
		"2s a=0 b=not_vllm",
		"3s a=0 b=3",
		"4s a=0 b=4",
		"6s a=6 b=4",
		"12s a=12 b=unreachable", // it has missed over three of its scrapes
		"20s b=20",
	)
}
