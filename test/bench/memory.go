package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

// peakMB is the most that a running process has had resident.
func peakMB(process int) (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process))
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	return kib * 1024 / 1e6, err
}
