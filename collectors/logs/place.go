package logs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kvscope/kvscope/internal/model"
	"github.com/kvscope/kvscope/internal/proc"
)

// place is where an output is kept. The file there changes with rotation and restarts.
type place interface {
	open() (opened, error)
}

// opened is the file that is at a place now.
type opened struct {
	file *os.File
	// appended is set if the file may have been in use before its writer began.
	appended bool
	// timed is set if a container runtime gave each line its time.
	timed bool
	// restarted is set if the file belongs to a later start than the one before it.
	restarted bool
}

// dockerFile is the file of Docker's json-file driver, which outlasts restarts.
type dockerFile string

func (d dockerFile) open() (opened, error) {
	file, err := proc.OpenRegular(string(d), 0)
	return opened{file: file, timed: true}, err
}

// namedFile is a file that the operator named. The engine may be able to write in
// its folder, so a link that takes its place is followed only to a neighbour.
type namedFile string

func (n namedFile) open() (opened, error) {
	path := string(n)
	if target, err := os.Readlink(path); err == nil {
		if strings.Contains(target, "/") {
			return opened{}, model.Failf(model.ReasonDenied, "%s is a link out of its folder: give log= the file itself", path)
		}
		path = filepath.Join(filepath.Dir(path), target)
	}
	file, err := proc.OpenRegular(path, unix.O_NOFOLLOW)
	return opened{file: file, appended: true}, err
}

// containerFolder holds a Kubernetes container's logs: N.log for each start.
type containerFolder struct {
	path string
	// kubelets is set if only the node writes there, so that its links can be trusted.
	kubelets bool
	// start is the N being read; it is negative until there is one.
	start int
}

func (c *containerFolder) open() (opened, error) {
	starts, err := startsIn(c.path)
	if err != nil {
		return opened{}, err
	}
	if len(starts) == 0 {
		return opened{}, fmt.Errorf("%s has no N.log: %w", c.path, fs.ErrNotExist)
	}
	// Begin with the last start, and from then on leave none out.
	next := slices.Max(starts)
	if c.start >= 0 {
		next = c.start
		if later := slices.DeleteFunc(starts, func(n int) bool { return n <= c.start }); len(later) > 0 {
			next = slices.Min(later)
		}
	}
	flags := unix.O_NOFOLLOW
	if c.kubelets {
		flags = 0
	}
	file, err := proc.OpenRegular(filepath.Join(c.path, strconv.Itoa(next)+".log"), flags)
	if err != nil {
		return opened{}, err
	}
	restarted := c.start >= 0 && next != c.start
	c.start = next
	return opened{file: file, timed: c.kubelets, restarted: restarted}, nil
}

func startsIn(folder string) ([]int, error) {
	entries, err := readFolder(folder)
	var starts []int
	for _, entry := range entries {
		name, isLog := strings.CutSuffix(entry.Name(), ".log")
		if n, err := strconv.ParseUint(name, 10, 31); isLog && err == nil {
			starts = append(starts, int(n))
		}
	}
	return starts, err
}

// readFolder lists a bounded part of a folder, and opens nothing that is not one.
func readFolder(path string) ([]fs.DirEntry, error) {
	const maxEntries = 1 << 14
	folder, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.ReadDir(maxEntries)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return entries, err
}
