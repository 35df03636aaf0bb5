package recording

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/kvscope/kvscope/internal/model"
)

// This file writes and reads reqs_to_send.tsv: a line for each reading of one rank.

var stateFileName = regexp.MustCompile(`^reqs_to_send(?:\.dp(\d{1,6}))?(?:\.rank([\w-]{1,32}))?\.tsv$`)

func stateFile(rank model.RankState) string {
	name := "reqs_to_send"
	if rank.DataParallelRank != "" {
		name += ".dp" + rank.DataParallelRank
	}
	if rank.Rank != "0" {
		name += ".rank" + rank.Rank
	}
	return name + ".tsv"
}

// Columns. The first four are all that a worker can tell of itself.
const (
	columnTime = iota
	columnEntries
	columnOverdue
	columnIDs
	columnClock
	columnDeadlines
	columnDetails
	// columnQueues is written only for a rank that has them.
	columnQueues
)

var idEscaper = strings.NewReplacer("%", "%25", ",", "%2C", " ", "%20", `"`, "%22")

func stateLine(at time.Time, rank model.RankState) ([]byte, error) {
	ids, deadlines := make([]string, len(rank.Held)), make([]string, len(rank.Held))
	for i, held := range rank.Held {
		ids[i], deadlines[i] = idEscaper.Replace(held.ID), strconv.FormatFloat(held.Deadline, 'f', -1, 64)
	}
	details, err := json.Marshal(rank.Details)
	if err == nil && rank.Queues != nil {
		var queues []byte
		queues, err = json.Marshal(rank.Queues)
		details = fmt.Appendf(details, "\t%s", queues)
	}
	return fmt.Appendf(nil, "%d\t%d\t%d\t%s\t%s\t%s\t%s\n", at.UnixMilli(), rank.HeldCount, rank.Overdue,
		strings.Join(ids, ","), strconv.FormatFloat(rank.Clock, 'f', -1, 64), strings.Join(deadlines, ","), details), err
}

const (
	// maxHeld bounds the entries of all ranks, which take entrySize bytes of memory each. Queues take about as much as their text.
	maxHeld, entrySize = 20_000_000, 24
	// lineAsEntries is how many entries take as much memory as a line by itself.
	lineAsEntries = 4
)

// readRank keeps the good lines of a file. The error says what else was in it.
func (r *reader) readRank(folder, file string, content io.Reader) error {
	name := stateFileName.FindStringSubmatch(file)
	var states timeline[model.RankState]
	err := r.eachLine(content, func(line []byte) error {
		state, err := parseStateLine(string(line))
		if err == nil {
			state.value.DataParallelRank, state.value.Rank = name[1], cmp.Or(name[2], "0")
			states = append(states, state)
			r.held += len(state.value.Held) + lineAsEntries
			if state.value.Queues != nil {
				r.held += len(line) / entrySize
			}
		}
		return err
	})
	if len(states) > 0 {
		states.sort()
		r.server(folder).ranks[file] = states
	}
	r.Incomplete = r.Incomplete || err != nil && len(states) == 0
	return err
}

func parseStateLine(line string) (reading timed[model.RankState], err error) {
	columns := strings.SplitN(line, "\t", columnQueues+2)
	if len(columns) < columnIDs {
		return reading, errors.New("it needs a time, two counts and the ids, separated by tabs")
	}
	columns = append(columns, make([]string, max(0, columnQueues+1-len(columns)))...)
	for i := range columns {
		columns[i] = strings.Trim(columns[i], ` "`)
	}

	millis, err := strconv.ParseInt(columns[columnTime], 10, 64)
	if err != nil || !isUnixMillis(millis) {
		return reading, errors.New("it does not begin with a Unix time in milliseconds")
	}
	reading.at = time.UnixMilli(millis)
	state := &reading.value
	entries, entriesErr := strconv.ParseUint(columns[columnEntries], 10, 31)
	overdue, overdueErr := strconv.ParseUint(columns[columnOverdue], 10, 31)
	if entriesErr != nil || overdueErr != nil || overdue > entries {
		return reading, errors.New("its second and third columns are not counts of all and of overdue entries")
	}
	state.HeldCount, state.Overdue = int(entries), int(overdue)

	for id := range strings.FieldsFuncSeq(columns[columnIDs], func(r rune) bool { return r == ',' }) {
		if unescaped, err := url.PathUnescape(id); err == nil {
			id = unescaped
		}
		// The same ids are on many lines.
		state.Held = append(state.Held, model.HeldRequest{ID: unique.Make(model.CleanLabel(id)).Value()})
	}
	if len(state.Held) > state.HeldCount {
		return reading, errors.New("it has more ids than entries")
	}
	if columns[columnClock] == "" {
		return reading, nil
	}
	return reading, parseOwnColumns(columns, state)
}

// parseOwnColumns reads those that only kvscope writes.
func parseOwnColumns(columns []string, state *model.RankState) error {
	numbers := strings.FieldsFunc(columns[columnClock]+","+columns[columnDeadlines], func(r rune) bool { return r == ',' })
	if len(numbers) != 1+len(state.Held) {
		return errors.New("it does not have a deadline for each id")
	}
	for i, text := range numbers {
		n, err := strconv.ParseFloat(text, 64)
		switch {
		case err != nil || i == 0 && (math.IsNaN(n) || math.IsInf(n, 0)):
			return errors.New("its clock or a deadline is not a number")
		case i == 0:
			state.Clock = n
		default:
			state.Held[i-1].Deadline = n
		}
	}
	if err := decodeClean([]byte(columns[columnDetails]), &state.Details); err != nil {
		return errors.New("its seventh column is not the connector's details")
	}
	if d := state.Details; d != nil {
		for _, text := range []*string{&d.EngineID, &d.CompatHash, &d.KVRole, &d.FailurePolicy, &d.CacheDType, &d.Layout, &d.AttentionBackend, &d.BufferDevice} {
			*text = model.CleanLabel(*text)
		}
	}
	if columns[columnQueues] == "" {
		return nil
	}
	if err := decodeClean([]byte(columns[columnQueues]), &state.Queues); err != nil || state.Queues != nil && !plausible(state.Queues) {
		return errors.New("its eighth column is not a rank's queues")
	}
	return nil
}

// plausible reports whether queues keep the promises of their type, on which detectors rely.
func plausible(queues *model.Queues) bool {
	for stage, queue := range queues.ByStage {
		oldestFirst := slices.IsSortedFunc(queue.Oldest, func(a, b model.WaitingRequest) int { return cmp.Compare(b.Age, a.Age) })
		if !slices.Contains(model.Stages, stage) || !oldestFirst || len(queue.Oldest) > min(queue.Length, model.MaxWaiting) {
			return false
		}
	}
	return queues.Role == model.RolePrefill || queues.Role == model.RoleDecode
}
