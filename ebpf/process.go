//go:build amd64 || arm64

package ebpf

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/kvscope/kvscope/internal/model"
)

const retryAfter = time.Minute

// process follows one PID, whether or not it uses NIXL.
type process struct {
	tracer *Tracer
	pid    int

	// status stays with the process that had the PID when it was opened.
	status *os.File
	// code is the size of the loaded code at the last search, and err how that ended.
	code     string
	searched time.Time
	err      error
	// matters is set when the process is known to use NIXL.
	matters bool
	session *session
}

func (p *process) folder() string {
	return filepath.Join(p.tracer.options.ProcPath, strconv.Itoa(p.pid))
}

// read returns neither a trace nor an error for a process that does not use NIXL.
func (p *process) read() (*model.Trace, error) {
	now, err := p.readStatus()
	if errors.Is(err, errGone) {
		// Another may have its PID by now.
		p.reset()
		now, err = p.readStatus()
	}
	if err != nil {
		return nil, err
	}
	// A worker's memory map is long, and reading it holds up the worker's own mmap.
	if now.code != p.code || p.err != nil && time.Since(p.searched) > retryAfter {
		p.code, p.searched = now.code, time.Now()
		p.err = p.search(now)
		// If it ended meanwhile, errors mean nothing, and probes may have gone to another.
		if _, err := p.readStatus(); errors.Is(err, errGone) {
			p.reset()
			return nil, err
		}
	}
	if p.err != nil || p.session == nil {
		return nil, p.err
	}
	return p.session.read(p.pid)
}

func (p *process) readStatus() (status, error) {
	if p.status == nil {
		file, err := os.Open(filepath.Join(p.folder(), "status"))
		if errors.Is(err, fs.ErrNotExist) {
			return status{}, errGone
		} else if err != nil {
			return status{}, failed(err, "read its status", grantInspect)
		}
		p.status = file
	}
	return readStatus(p.status)
}

// search brings the probes into line with the libraries that are loaded.
func (p *process) search(now status) error {
	mapped, err := readLibraries(p.folder())
	if err != nil {
		return failed(err, "read its memory map", grantInspect)
	}
	if p.session != nil && !p.session.stillIn(mapped) {
		p.detach()
	}
	if p.matters = slices.ContainsFunc(mapped, func(l library) bool { return l.kind == coreLibrary }); !p.matters {
		return nil
	}

	var held []*object
	if p.session != nil {
		held = p.session.objects
	}
	added, err := openObjects(p.folder(), mapped, held)
	if err != nil {
		return err
	}
	all := slices.Concat(held, added)
	if p.session == nil {
		if err := p.begin(now, mapped, all); p.session == nil {
			closeObjects(added)
			return err
		}
	}
	p.session.otherBackends = otherBackends(mapped, all)
	if err := p.session.add(added); err != nil {
		p.detach()
		return err
	}
	return nil
}

// begin starts a session if there is anything to trace yet.
func (p *process) begin(now status, mapped []library, objects []*object) error {
	// An API server imports NIXL without making an agent, and so loads no backend.
	if !slices.ContainsFunc(mapped, func(l library) bool { return l.kind == backendLibrary }) && !offers(objects, bpfProgOnBackend) {
		return nil
	}
	if err := checkTraceable(mapped, objects); err != nil {
		// Only a process with a backend for transfers between engines is a rank.
		p.matters = slices.ContainsFunc(mapped, library.tracedBackend)
		return err
	}
	pid, err := ownPID(p.folder(), now.pids)
	if err != nil {
		return err
	}
	p.session, err = newSession(p.tracer, pid)
	return err
}

func (p *process) detach() {
	if p.session != nil {
		p.tracer.detaching.Go(p.session.close)
		p.session = nil
	}
}

func (p *process) reset() {
	p.detach()
	if p.status != nil {
		p.status.Close()
	}
	*p = process{tracer: p.tracer, pid: p.pid}
}
