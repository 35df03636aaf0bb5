//go:build cgo

package dcgm

import (
	"cmp"
	"context"
	"strings"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/kvscope/kvscope/collectors/gpu/gpulib"
	"github.com/kvscope/kvscope/internal/model"
)

// libraryName is the only one that the binding loads.
const libraryName = "libdcgm.so.4"

// requiredSymbols are all that the binding calls on this package's behalf.
var requiredSymbols = []string{
	"errorString", "dcgmInit", "dcgmShutdown", "dcgmConnect_v2", "dcgmDisconnect", "dcgmStartEmbedded", "dcgmStopEmbedded",
	"dcgmGetAllSupportedDevices", "dcgmGroupCreate", "dcgmGroupAddEntity", "dcgmFieldGroupCreate", "dcgmFieldGroupDestroy",
	"dcgmWatchFields", "dcgmUpdateAllFields", "dcgmEntitiesGetLatestValues", "dcgmGetValuesSince_v2", "dcgmGetNvLinkLinkStatus",
}

// Reader reads all GPUs. A process has one at most, and it is not safe for concurrent use.
type Reader struct {
	options Options
	loader  gpulib.Loader
	library gpulib.Library
	session *session
	// xids outlive a session, by UUID.
	xids map[string]*xidLog

	reading gpulib.Call[reading]
	asking  gpulib.Call[linkTable]
}

// NewReader returns a Reader that has loaded nothing yet.
func NewReader(options Options) *Reader {
	r := &Reader{options: options, xids: map[string]*xidLog{}}
	r.loader = gpulib.Loader{Name: "DCGM", Interval: options.Interval, Load: r.connect, Unload: disconnect}
	return r
}

// Read returns the GPUs by the end of ctx.
func (r *Reader) Read(ctx context.Context) ([]model.GPU, *model.Failure) {
	if failure := r.loader.Ensure(ctx); failure != nil {
		return nil, failure
	}
	read, done := r.reading.Do(ctx, r.session.read)
	if !done {
		return nil, model.Failf(model.ReasonTimeout, "a call to DCGM's host engine has not returned")
	}
	if read.outdated != nil && !r.asking.Busy() {
		r.loader.Lost(read.outdated)
	} else if len(read.withoutStates) > 0 {
		// Unlike the cached values, this waits for every GPU.
		table, _ := r.asking.Do(ctx, func() linkTable {
			table, _ := askLinks()
			return table
		})
		for i, id := range read.withoutStates {
			read.gpus[i].Links = table[id]
		}
	}
	if len(read.gpus) == 0 {
		return nil, cmp.Or(read.outdated, model.Failf(model.ReasonUnreachable, "DCGM has named none of its GPUs"))
	}
	return read.gpus, nil
}

// Close leaves the host engine, unless a call to it hangs.
func (r *Reader) Close() {
	if !r.reading.Busy() && !r.asking.Busy() {
		r.loader.Close()
	}
}

func (r *Reader) connect() (failure *model.Failure) {
	if failure := r.library.Open(libraryName, requiredSymbols...); failure != nil {
		return failure
	}
	if r.options.Embedded {
		if _, err := dcgm.Init(dcgm.Embedded); err != nil {
			return model.Failf(model.ReasonUnreachable, "DCGM's embedded host engine: %v", err)
		}
	} else if failure := r.dial(); failure != nil {
		return failure
	}
	r.session, failure = newSession(r.options, r.xids)
	if failure != nil {
		disconnect()
	}
	return failure
}

// dial looks for the host engine anew each time, since its port may have passed to another.
func (r *Reader) dial() (failure *model.Failure) {
	address := r.options.Address
	if address == "" {
		address, failure = findHostEngine(r.options.ProcPath)
	}
	if failure != nil {
		return failure
	}
	if _, err := dcgm.Init(dcgm.Standalone, connectArguments(address)...); err != nil {
		return model.Failf(model.ReasonUnreachable, "DCGM at %s: %v", address, err)
	}
	return nil
}

// disconnect also ends the connection's groups and watches. It fails if the host
// engine has gone, but the binding can connect again all the same.
func disconnect() { _ = dcgm.Shutdown() }

// connectArguments avoids URLs where it can, since they need DCGM 4.5.
func connectArguments(address string) []string {
	if path, isSocket := strings.CutPrefix(address, "unix://"); isSocket || strings.HasPrefix(address, "/") {
		return []string{path, "1"}
	}
	return []string{strings.TrimPrefix(address, "tcp://"), "0"}
}
