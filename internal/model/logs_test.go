package model

import (
	"strconv"
	"testing"
	"time"
)

func TestLogEventStaysBounded(t *testing.T) {
	var sum LogEvent
	for i := range 1000 {
		at, text := time.Unix(int64(2000-i), 0), []string{strconv.Itoa(i)}
		sum.Add(LogEvent{Count: 2, First: at, Last: at, Requests: text, FailureTypes: text, Lines: text})
	}
	sum.Add(LogEvent{Count: 1})
	if sum.Count != 2001 || sum.First.Unix() != 1001 || sum.Last.Unix() != 2000 ||
		len(sum.Requests) != MaxLogRequests || len(sum.FailureTypes) != maxLogTypes || len(sum.Lines) != 1 {
		t.Errorf("got %+v", sum)
	}
}
