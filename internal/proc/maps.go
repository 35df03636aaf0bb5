package proc

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
)

// maxMapsBytes is room for some 500,000 mappings. By default, Linux allows a process 65,530.
const maxMapsBytes = 64 << 20

// Mapping is a line of a process's memory map: https://man7.org/linux/man-pages/man5/proc_pid_maps.5.html.
type Mapping struct {
	// Start and End are its addresses, without End itself. Offset is where it starts in its file.
	Start, End, Offset                      uint64
	Readable, Writable, Executable, Private bool
	// File is zero for anonymous memory. Unlike Path, it outlasts a rename.
	File FileID
	// Path is where the file is, or where it was before it was deleted.
	Path string
}

// FileID tells one mapped file from another.
type FileID struct {
	Device string
	Inode  uint64
}

// EachMapping calls visit for each mapping of a maps file that lies in user space.
// procfs's reader holds them all at once, without a bound.
func EachMapping(maps io.Reader, visit func(Mapping)) error {
	lines := bufio.NewScanner(io.LimitReader(maps, maxMapsBytes))
	for lines.Scan() {
		fields := strings.SplitN(lines.Text(), " ", 6)
		if len(fields) < 6 || len(fields[1]) != len("rwxp") {
			continue
		}
		from, to, _ := strings.Cut(fields[0], "-")
		start, startErr := strconv.ParseUint(from, 16, 63)
		end, endErr := strconv.ParseUint(to, 16, 63)
		offset, offsetErr := strconv.ParseUint(fields[2], 16, 64)
		inode, inodeErr := strconv.ParseUint(fields[4], 10, 64)
		if errors.Join(startErr, endErr, offsetErr, inodeErr) != nil || end <= start {
			continue
		}
		access := fields[1]
		m := Mapping{
			Start: start, End: end, Offset: offset, Path: TrimDeleted(strings.TrimSpace(fields[5])),
			Readable: access[0] == 'r', Writable: access[1] == 'w', Executable: access[2] == 'x', Private: access[3] == 'p',
		}
		if inode != 0 {
			m.File = FileID{fields[3], inode}
		}
		visit(m)
	}
	return lines.Err()
}

// TrimDeleted removes the mark that /proc puts after the path of a deleted file.
func TrimDeleted(path string) string { return strings.TrimSuffix(path, " (deleted)") }
