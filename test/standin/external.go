package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"

	wire "github.com/Kong/go-pdk/server/kong_plugin_protocol"
)

// A server is an external plugin, as one Kong worker knows it.
type server struct {
	name   string
	schema field
	phases []string
	pool   pool
	loaded atomic.Int64 // counts configs, for __seq__

	mu        sync.Mutex
	instances map[string]instance // by plugin id; like Kong, it never closes a deleted plugin's
}

type instance struct {
	id  int32
	seq int64
}

// queryServer learns a plugin's priority, phases and schema from its query_cmd.
func queryServer(name string) (kind, error) {
	out, err := exec.Command("sh", "-c", setting("PLUGINSERVER_"+name+"_QUERY_CMD")).Output()
	if err != nil {
		return kind{}, fmt.Errorf("querying %s: %w", name, err)
	}
	var dump struct {
		Protocol string
		Plugins  [1]struct {
			Name     string
			Priority int
			Phases   []string
			Schema   field
		}
	}
	if err := json.Unmarshal(out, &dump); err != nil {
		return kind{}, fmt.Errorf("querying %s: %w", name, err)
	}
	info := dump.Plugins[0]
	if dump.Protocol != "ProtoBuf:1" || info.Name != name {
		return kind{}, fmt.Errorf("querying %s: got plugin %q with protocol %q", name, info.Name, dump.Protocol)
	}
	s := &server{name: name, phases: info.Phases, instances: map[string]instance{}}
	s.pool.socket = setting("PLUGINSERVER_" + name + "_SOCKET")
	for _, entry := range info.Schema.Fields {
		if config, ok := entry["config"]; ok {
			s.schema = config
		}
	}
	return kind{info.Priority, s.configure}, nil
}

func (s *server) configure(p *plugin) (handlers, error) {
	config, err := s.schema.fillRecord("config", p.Config)
	if err != nil {
		return handlers{}, err
	}
	seq := s.loaded.Add(1)
	maps.Copy(config, compact(object{
		"__plugin_id":          p.ID,
		"__seq__":              seq,
		"__ws_id":              workspaceID,
		"__key__":              "plugins:" + p.ID,
		"plugin_instance_name": p.InstanceName,
		"route_id":             p.Route,
		"service_id":           p.Service,
		"consumer_id":          p.Consumer,
	}))
	handler := func(phase string) func(*request) {
		if !slices.Contains(s.phases, phase) {
			return nil
		}
		return func(r *request) {
			if err := s.handle(r, phase, p.ID, seq, config); err != nil {
				r.fail(s.name, fmt.Errorf("pluginserver error: %w", err))
			}
		}
	}
	return handlers{access: handler("access"), log: handler("log")}, nil
}

// handle runs one event. If the server closes the socket, it does as Kong does: it forgets every
// instance and replays the event, without limit.
func (s *server) handle(r *request, phase, pluginID string, seq int64, config object) error {
	for {
		id, err := s.instance(pluginID, seq, config)
		if err != nil {
			return err
		}
		event := &wire.CmdHandleEvent{InstanceId: id, EventName: phase}
		_, err = s.pool.call(&wire.RpcCall{Call: &wire.RpcCall_CmdHandleEvent{CmdHandleEvent: event}},
			pdk{r, s.name}.call)
		switch {
		case errors.Is(err, errExited):
			return nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			logAt("warn", s.name, "closed")
			s.mu.Lock()
			clear(s.instances)
			s.mu.Unlock()
		default:
			return err
		}
	}
}

// instance returns the id of the instance with this config, which it starts in place of any other
// of the same plugin.
func (s *server) instance(pluginID string, seq int64, config object) (int32, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, running := s.instances[pluginID]
	if old.seq == seq {
		return old.id, nil
	}
	delete(s.instances, pluginID)
	start := &wire.CmdStartInstance{Name: s.name, Config: toJSON(config)}
	reply, err := s.pool.call(&wire.RpcCall{Call: &wire.RpcCall_CmdStartInstance{CmdStartInstance: start}}, nil)
	if err != nil {
		return 0, fmt.Errorf("starting instance: %w", err)
	}
	if reply.GetInstanceStatus() == nil {
		return 0, errors.New("starting instance: the reply has no instance_status")
	}
	id := reply.GetInstanceStatus().GetInstanceId()
	s.instances[pluginID] = instance{id, seq}
	if running {
		stop := &wire.CmdCloseInstance{InstanceId: old.id}
		// As Kong ignores it.
		_, _ = s.pool.call(&wire.RpcCall{Call: &wire.RpcCall_CmdCloseInstance{CmdCloseInstance: stop}}, nil)
	}
	return id, nil
}
