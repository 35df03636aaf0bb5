package nixlprobe_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kvscope/kvscope/nixlprobe"
)

func try[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// Decode reads from prefill, which then learns that it may free the bytes.
func Example() {
	library := try(nixlprobe.Open(try(nixlprobe.Find())))
	prefill := try(library.NewAgent(nixlprobe.Config{Name: "prefill", Size: 4096, Memory: nixlprobe.Host}))
	defer prefill.Close()
	decode := try(library.NewAgent(nixlprobe.Config{Name: "decode", Size: 4096, Memory: nixlprobe.Host}))
	defer decode.Close()

	try(prefill.WriteAt([]byte("hello"), 0))
	peer := try(decode.Connect(try(prefill.Endpoint())))
	took := try(peer.Transfer(context.Background(), nixlprobe.Read, []nixlprobe.Segment{{Length: 5}}, "request 1"))

	got := make([]byte, 5)
	try(decode.ReadAt(got, 0))
	fmt.Println(string(got), took, try(prefill.Notifications()))
}
