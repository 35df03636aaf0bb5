package canary

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/kvscope/kvscope/nixlprobe"
)

// scriptedConn says what it is given, and keeps what it is told.
type scriptedConn struct {
	net.Conn
	says io.Reader
	told bytes.Buffer
}

func (c *scriptedConn) Read(into []byte) (int, error)  { return c.says.Read(into) }
func (c *scriptedConn) Write(text []byte) (int, error) { return c.told.Write(text) }
func (c *scriptedConn) SetDeadline(time.Time) error    { return nil }

func saying(text string) *scriptedConn { return &scriptedConn{says: strings.NewReader(text)} }

// FuzzGreeting wants nothing sent but the greeting, whatever answers: anything else ends vLLM's listener.
func FuzzGreeting(f *testing.F) {
	f.Add(string(greeting) + "\x04\x1c\x05READY\x0bSocket-Type\x00\x00\x00\x06ROUTER")
	f.Add("HTTP/1.1 400 Bad Request\r\n")
	f.Fuzz(func(t *testing.T, answer string) {
		conn := saying(answer)
		err := exchangeGreetings(conn)
		if told := conn.told.Bytes(); !bytes.HasPrefix(greeting, told) || len(told) > 0 && answer[0] != signature[0] {
			t.Errorf("sent %q", told)
		}
		if err == nil && !strings.Contains(answer, "ROUTER") {
			t.Error("it passed for a side channel")
		}
	})
}

// FuzzOrder wants an order to reach the child as the listener read it, and a valid shape to stay inside its buffer.
func FuzzOrder(f *testing.F) {
	f.Add(`{"Verb":"check","Shape":{"Bytes":4099,"Descriptors":7},"Seed":"s","Content":"source","Wait":5}`)
	f.Fuzz(func(t *testing.T, line string) {
		var read, passedOn order
		if newWire(saying(line)).receive(&read) != nil {
			return
		}
		conn := saying("")
		if err := newWire(conn).send(read); err != nil {
			t.Fatal(err)
		}
		if err := newWire(saying(conn.told.String())).receive(&passedOn); err != nil || read.Shape != passedOn.Shape || read.Verb != passedOn.Verb || read.Seed != passedOn.Seed {
			t.Errorf("%+v became %+v, %v", read, passedOn, err)
		}
		if !read.Shape.valid() {
			return
		}
		var end, total int64
		for _, segment := range read.Shape.segments() {
			if segment.Local < end || segment.Length < 1 {
				t.Fatalf("%+v has the segment %+v", read.Shape, segment)
			}
			end, total = segment.Local+segment.Length, total+segment.Length
		}
		if end > read.Shape.span() || total != read.Shape.Bytes {
			t.Errorf("%+v has %d bytes, up to %d", read.Shape, total, end)
		}
	})
}

// FuzzReply wants a peer's failure to have a known outcome, since that becomes a label.
func FuzzReply(f *testing.F) {
	f.Add(`{"Failure":{"Outcome":"busy","Detail":"d","Output":["a"]},"Name":"n","Took":1}`)
	f.Add(strings.Repeat(" ", maxMessage) + "{}")
	f.Fuzz(func(t *testing.T, line string) {
		_, err := (&remote{wire: newWire(saying(line))}).call(t.Context(), order{Verb: verbPing})
		if err == nil {
			if first, _, _ := strings.Cut(line, "\n"); len(first) > maxMessage {
				t.Error("a message over the limit was read")
			}
			return
		}
		failed, is := errors.AsType[*failure](err)
		if !is {
			t.Fatalf("%v has no outcome", err)
		}
		if _, known := failed.Outcome.Failure(); !known {
			t.Errorf("the outcome is %q", failed.Outcome)
		}
	})
}

func TestLongMessageNamesTheLimit(t *testing.T) {
	if err := newWire(saying(strings.Repeat(" ", maxMessage+1))).receive(new(order)); err == nil || !strings.Contains(err.Error(), "256 KiB") {
		t.Errorf("got %v", err)
	}
}

// FuzzRoutes wants a transport only from a row of UCX's tables.
func FuzzRoutes(f *testing.F) {
	f.Add("[1.2] [h:1:0] | inter-node cfg#2 | remote memory read by ucp_get |\n[1.2] [h:1:0] | 16K..inf | zero-copy | rc_mlx5/mlx5_0:1 |")
	f.Fuzz(func(t *testing.T, output string) {
		var r routes
		for line := range strings.SplitSeq(output, "\n") {
			r.read(line)
		}
		found := r.find(nixlprobe.Read, 1<<20)
		for transport := range strings.SplitSeq(found.transport, ",") {
			if !strings.Contains(output, transport) || len(r.rows) > maxRoutes {
				t.Errorf("got %+v of %d rows", found, len(r.rows))
			}
		}
	})
}
