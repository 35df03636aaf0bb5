package page

import (
	"fmt"
	"hash/fnv"
	"strings"
	"time"
)

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func clock(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func duration(d time.Duration) string {
	switch d = max(0, d); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	default:
		return fmt.Sprintf("%d h", d/time.Hour)
	}
}

// short gives three digits at most.
func short(n float64) string {
	for _, unit := range []string{"", "k", "M", "G"} {
		if n < 999.5 {
			return fmt.Sprintf("%.3g%s", n, unit)
		}
		n /= 1000
	}
	return fmt.Sprintf("%.3gT", n)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// some names the first few.
func some(names []string) string {
	const most = 3
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most-1], ", "), len(names)-most+1)
	}
	return strings.Join(names, ", ")
}

// idOf gives an element the id by which a refresh finds it again. It holds none of an engine's text.
func idOf(parts ...any) string {
	sum := fnv.New64a()
	fmt.Fprintf(sum, "%q", parts)
	return fmt.Sprintf("i%x", sum.Sum64())
}

// groupBy keeps the order in which the keys first come.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) (groups [][]T) {
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, known := index[key]; !known {
			index[key], groups = len(groups), append(groups, nil)
		}
		groups[index[key]] = append(groups[index[key]], item)
	}
	return groups
}

// distinct lists what the items say, once each.
func distinct[T any](items []T, textOf func(T) string) (texts []string) {
	for _, group := range groupBy(items, textOf) {
		texts = append(texts, textOf(group[0]))
	}
	return texts
}
