package canary

import (
	"bytes"
	"context"
	"io"
	"net"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

// The 64 bytes of a ZMTP 3.0 greeting: the signature, the version, and the NULL mechanism.
const signature = "\xff\x00\x00\x00\x00\x00\x00\x00\x01\x7f"

var greeting = append([]byte(signature+"\x03\x00NULL"), make([]byte, 48)...)

// greet times an exchange of ZeroMQ greetings. One wrong message ends vLLM's listener
// until the engine restarts, so no byte but the greeting's is ever sent:
// https://github.com/vllm-project/vllm/blob/017e9f4448b700e85ee16023287b025693c72b9e/vllm/distributed/kv_transfer/kv_connector/v1/nixl/base_scheduler.py#L330
func greet(ctx context.Context, address string) (seconds float64, err error) {
	start := time.Now()
	conn, release, err := connect(ctx, address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer release()
	if err := exchangeGreetings(conn); err != nil {
		return 0, asFailure(err, model.ProbeUnreachable)
	}
	return time.Since(start).Seconds(), nil
}

// exchangeGreetings stops at the first error: read, write and unless do nothing after one.
func exchangeGreetings(conn net.Conn) (err error) {
	read := func(n int) []byte {
		got := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(conn, got)
		}
		return got
	}
	write := func(part []byte) {
		if err == nil {
			_, err = conn.Write(part)
		}
	}
	unless := func(expected bool, otherwise string) {
		if err == nil && !expected {
			err = failf(model.ProbeNotSideChannel, "%s", otherwise)
		}
	}

	const stranger, versioned = "it does not greet like ZeroMQ; nothing was sent", len(signature) + 1
	first := read(1)
	if err != nil {
		return silent(err)
	}
	unless(first[0] == signature[0], stranger)
	unless(read(9)[8]&1 == 1, stranger)
	write(greeting[:versioned])
	// An older ZeroMQ would take the rest of the greeting for messages.
	unless(read(1)[0] >= 3, "its ZeroMQ is older than version 4")
	write(greeting[versioned:])
	unless(bytes.HasPrefix(read(len(greeting) - versioned)[1:], []byte("NULL\x00")), "it wants authentication, which vLLM's side channel has not")

	// The socket now says READY, and its type, unasked.
	const shortCommand = 0x04
	header := read(2)
	unless(header[0] == shortCommand, "it did not say READY")
	unless(bytes.Contains(read(int(header[1])), []byte("Socket-Type\x00\x00\x00\x06ROUTER")), "it is another type of ZeroMQ socket")
	return err
}
