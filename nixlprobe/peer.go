package nixlprobe

// #include "capi.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"syscall"
	"time"
	"unsafe"
)

// Peer is another agent's buffer. It lasts as long as the agent that connected to it.
type Peer struct {
	agent    *Agent
	name     string
	endpoint Endpoint
}

// Connect loads a peer's metadata. UCX may finish connecting only in the first transfer.
func (a *Agent) Connect(endpoint Endpoint) (*Peer, error) {
	_, known := memoryTypes[endpoint.Memory]
	if !known || len(endpoint.Metadata) == 0 || endpoint.Size <= 0 || endpoint.Device < 0 || endpoint.Address > math.MaxUint64-uint64(endpoint.Size) {
		return nil, errors.New("the endpoint is not valid")
	}
	peer := &Peer{agent: a, endpoint: endpoint}
	err := a.do(func() error {
		var name *C.char
		status := C.capi_load_remote_md(a.api, a.handle, unsafe.Pointer(&endpoint.Metadata[0]), C.size_t(len(endpoint.Metadata)), &name)
		defer C.free(unsafe.Pointer(name))
		peer.name = C.GoString(name)
		return a.parts.made("load_remote_md", status, func() C.int {
			C.capi_invalidate_remote_md(a.api, a.handle, cString(peer.name))
			return 0 // NIXL forgets a dead peer by itself, and then refuses this
		})
	})
	if err != nil {
		return nil, err
	}
	return peer, nil
}

var operations = map[Operation]C.int{Read: 0, Write: 1}

// Transfer moves the segments, and returns the time from posting to completion. The peer
// then gets the notification, unless it is empty. After an error, bytes may still
// move until the agent is closed.
func (p *Peer) Transfer(ctx context.Context, operation Operation, segments []Segment, notification string) (took time.Duration, err error) {
	if _, known := operations[operation]; !known || len(segments) == 0 {
		return 0, errors.New("a transfer needs an operation and a segment")
	}
	a := p.agent
	for i, s := range segments {
		if err := errors.Join(within(s.Local, s.Length, a.config.Size), within(s.Remote, s.Length, p.endpoint.Size)); err != nil {
			return 0, fmt.Errorf("segment %d: %w", i, err)
		} else if s.Length == 0 {
			return 0, fmt.Errorf("segment %d is empty", i)
		}
	}
	err = a.do(func() error {
		var parts undo
		request, err := p.prepare(&parts, operation, segments, notification)
		if err == nil {
			took, err = a.await(ctx, request)
		}
		return cmp.Or(err, parts.run())
	})
	return took, err
}

func (p *Peer) prepare(parts *undo, operation Operation, segments []Segment, notification string) (request unsafe.Pointer, err error) {
	a := p.agent
	own := Endpoint{Address: a.buffer.address(), Memory: a.config.Memory, Device: a.config.Device}
	local, err := a.describe(parts, own, segments, func(s Segment) int64 { return s.Local })
	if err != nil {
		return nil, err
	}
	remote, err := a.describe(parts, p.endpoint, segments, func(s Segment) int64 { return s.Remote })
	if err != nil {
		return nil, err
	}
	options, err := a.notifying(parts, notification)
	if err != nil {
		return nil, err
	}
	status := C.capi_create_xfer_req(a.api, a.handle, operations[operation], local, remote, cString(p.name), &request, options)
	return request, parts.made("create_xfer_req", status, func() C.int {
		if status := C.capi_release_xfer_req(a.api, a.handle, request); status != 0 {
			return status
		}
		return C.capi_destroy_xfer_req(a.api, request)
	})
}

func (a *Agent) describe(parts *undo, in Endpoint, segments []Segment, offset func(Segment) int64) (list unsafe.Pointer, err error) {
	status := C.capi_create_xfer_dlist(a.api, C.int(memoryTypes[in.Memory]), &list)
	err = parts.made("create_xfer_dlist", status, func() C.int { return C.capi_destroy_xfer_dlist(a.api, list) })
	for i := 0; err == nil && i < len(segments); i++ {
		address := C.uintptr_t(in.Address + uint64(offset(segments[i])))
		err = check("xfer_dlist_add_desc", C.capi_xfer_dlist_add_desc(a.api, list, address, C.size_t(segments[i].Length), C.uint64_t(in.Device)))
	}
	return list, err
}

func (a *Agent) notifying(parts *undo, text string) (options unsafe.Pointer, err error) {
	if text == "" {
		return nil, nil
	}
	status := C.capi_create_opt_args(a.api, &options)
	if err := parts.made("create_opt_args", status, func() C.int { return C.capi_destroy_opt_args(a.api, options) }); err != nil {
		return nil, err
	}
	if err := check("opt_args_set_notif_msg", C.capi_opt_args_set_notif_msg(a.api, options, unsafe.Pointer(cString(text)), C.size_t(len(text)))); err != nil {
		return nil, err
	}
	return options, check("opt_args_set_has_notif", C.capi_opt_args_set_has_notif(a.api, options, true))
}

func (a *Agent) await(ctx context.Context, request unsafe.Pointer) (time.Duration, error) {
	const inProgress = 1
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	start := time.Now()
	// Options here would replace the notification.
	function, status := "post_xfer_req", C.capi_post_xfer_req(a.api, a.handle, request, nil)
	for status == inProgress {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		pause(time.Since(start))
		function, status = "get_xfer_status", C.capi_get_xfer_status(a.api, a.handle, request)
	}
	return time.Since(start), check(function, status)
}

// pause keeps the timing of a short transfer exact, and a hung one from spinning a core.
func pause(waited time.Duration) {
	const spinFor, longestSleep = 100 * time.Millisecond, 10 * time.Millisecond
	if waited > spinFor {
		time.Sleep(min(waited/200, longestSleep)) // the timing is then off by half a percent at most
		return
	}
	_, _, _ = syscall.Syscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) // the progress threads may need this core
}
