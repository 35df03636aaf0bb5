package nixlprobe

// #include "capi.h"
import "C"

import (
	"errors"
	"strings"
	"sync"
	"unsafe"
)

// Agent is a NIXL agent and its buffer. A thread of NIXL's serves its peers. Its methods
// may be called from any goroutine, and run one at a time.
type Agent struct {
	api    *C.struct_capi
	config Config
	buffer buffer

	mu     sync.Mutex
	handle unsafe.Pointer // nil once closed
	parts  undo
}

// NewAgent starts an agent with a zeroed buffer. UCX takes its settings from the environment.
func (l *Library) NewAgent(config Config) (*Agent, error) {
	if config.Name == "" || strings.ContainsRune(config.Name, 0) || config.Size <= 0 || config.Device < 0 {
		return nil, errors.New("an agent needs a name without NUL, a size above zero and a device that is not negative")
	}
	if config.Memory == Host {
		config.Device = 0
	}
	buffer, err := allocate(config)
	if err != nil {
		return nil, err
	}
	a := &Agent{api: l.api, config: config, buffer: buffer}
	if err := buffer.use(a.start); err != nil {
		return nil, errors.Join(err, buffer.use(a.parts.run), buffer.free())
	}
	return a, nil
}

func (a *Agent) start() error {
	// With no delay the progress thread would spin a whole core. Traffic still wakes it at once.
	const strict, idleMicroseconds = 1, 100_000
	config := C.struct_agent_config{progress_thread: true, sync_mode: strict, workers: 1, progress_delay_us: idleMicroseconds}
	status := C.capi_create_configured_agent(a.api, cString(a.config.Name), &config, &a.handle)
	if err := a.parts.made("create_configured_agent", status, func() C.int { return C.capi_destroy_agent(a.api, a.handle) }); err != nil {
		return err
	}
	if err := a.addBackend(); err != nil {
		return err
	}
	return a.register()
}

func (a *Agent) addBackend() error {
	var memories, params, backend unsafe.Pointer
	plugin := cString("UCX")
	if err := check("get_plugin_params", C.capi_get_plugin_params(a.api, a.handle, plugin, &memories, &params)); err != nil {
		return err
	}
	defer C.capi_destroy_mem_list(a.api, memories)
	defer C.capi_destroy_params(a.api, params)
	status := C.capi_create_backend(a.api, a.handle, plugin, params, &backend)
	return a.parts.made("create_backend", status, func() C.int { return C.capi_destroy_backend(a.api, backend) })
}

func (a *Agent) register() error {
	var list unsafe.Pointer
	status := C.capi_create_reg_dlist(a.api, C.int(memoryTypes[a.config.Memory]), &list)
	if err := a.parts.made("create_reg_dlist", status, func() C.int { return C.capi_destroy_reg_dlist(a.api, list) }); err != nil {
		return err
	}
	status = C.capi_reg_dlist_add_desc(a.api, list, C.uintptr_t(a.buffer.address()), C.size_t(a.config.Size), C.uint64_t(a.config.Device), nil, 0)
	if err := check("reg_dlist_add_desc", status); err != nil {
		return err
	}
	status = C.capi_register_mem(a.api, a.handle, list, nil)
	return a.parts.made("register_mem", status, func() C.int { return C.capi_deregister_mem(a.api, a.handle, list, nil) })
}

// do runs f under the lock, on a thread that may touch the buffer, unless the agent is closed.
func (a *Agent) do(f func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.handle == nil {
		return ErrClosed
	}
	return a.buffer.use(f)
}

// Close stops the agent and frees its buffer. Closing again does nothing.
func (a *Agent) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.handle == nil {
		return nil
	}
	err := a.buffer.use(a.parts.run)
	a.handle = nil
	if err != nil {
		return err // NIXL may still write to the buffer, so it stays
	}
	return a.buffer.free()
}

// ReadAt copies from the buffer. It fails, and copies nothing, unless all of p is within it.
func (a *Agent) ReadAt(p []byte, offset int64) (int, error) { return a.copy(buffer.load, p, offset) }

// WriteAt copies to the buffer. It fails, and copies nothing, unless all of p is within it.
func (a *Agent) WriteAt(p []byte, offset int64) (int, error) { return a.copy(buffer.store, p, offset) }

func (a *Agent) copy(move func(buffer, []byte, int64) error, p []byte, offset int64) (int, error) {
	err := a.do(func() error {
		if err := within(offset, int64(len(p)), a.config.Size); err != nil || len(p) == 0 {
			return err
		}
		return move(a.buffer, p, offset)
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Endpoint returns what a peer passes to [Agent.Connect].
func (a *Agent) Endpoint() (endpoint Endpoint, err error) {
	err = a.do(func() error {
		var blob unsafe.Pointer
		var size C.size_t
		if err := check("get_local_md", C.capi_get_local_md(a.api, a.handle, &blob, &size)); err != nil {
			return err
		}
		defer C.free(blob)
		endpoint = Endpoint{C.GoBytes(blob, C.int(size)), a.buffer.address(), a.config.Size, a.config.Memory, a.config.Device}
		return nil
	})
	return endpoint, err
}

// Notifications returns those that have arrived since the last call. It does not wait.
func (a *Agent) Notifications() (arrived []Notification, err error) {
	err = a.do(func() error {
		var all unsafe.Pointer
		if err := check("create_notif_map", C.capi_create_notif_map(a.api, &all)); err != nil {
			return err
		}
		defer C.capi_destroy_notif_map(a.api, all)
		if err := check("get_notifs", C.capi_get_notifs(a.api, a.handle, all, nil)); err != nil {
			return err
		}
		var senders C.size_t
		err := check("notif_map_size", C.capi_notif_map_size(a.api, all, &senders))
		for i := C.size_t(0); err == nil && i < senders; i++ {
			arrived, err = a.appendSent(arrived, all, i)
		}
		return err
	})
	return arrived, err
}

func (a *Agent) appendSent(arrived []Notification, all unsafe.Pointer, sender C.size_t) ([]Notification, error) {
	var name *C.char
	if err := check("notif_map_get_agent_at", C.capi_notif_map_get_agent_at(a.api, all, sender, &name)); err != nil {
		return arrived, err
	}
	var count C.size_t
	if err := check("notif_map_get_notifs_size", C.capi_notif_map_get_notifs_size(a.api, all, name, &count)); err != nil {
		return arrived, err
	}
	for i := range count {
		var text unsafe.Pointer
		var size C.size_t
		if err := check("notif_map_get_notif", C.capi_notif_map_get_notif(a.api, all, name, i, &text, &size)); err != nil {
			return arrived, err
		}
		arrived = append(arrived, Notification{C.GoString(name), C.GoStringN((*C.char)(text), C.int(size))})
	}
	return arrived, nil
}
