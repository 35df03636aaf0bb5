// Package launch finds the commands that start a server in a container's spec.
package launch

import (
	"strconv"
	"strings"
)

// Container is a container as its pod's spec gives it. Any of its texts may hold Unknown.
type Container struct {
	Image         string
	Command, Args []string
	Env           map[string]string
	// Follower is set for a pod that is not the first of its group.
	Follower bool
}

// SideChannelPort is zero unless the container's variables give one.
func (c Container) SideChannelPort() int {
	port, _ := strconv.Atoi(strings.TrimSpace(c.Env["VLLM_NIXL_SIDE_CHANNEL_PORT"]))
	return port
}
