package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// startHybrid starts a control plane on Postgres, gives it the configuration, and starts the nodes as its
// data planes.
func (s *Stack) startHybrid() error {
	controlPlane, err := newNode(s, "control", 0)
	if err != nil {
		return err
	}
	controlPlane.LuaDir = s.Nodes[0].LuaDir
	s.ControlPlane = controlPlane
	err = s.joinCluster()
	if err != nil {
		return err
	}
	err = s.createDatabase(controlPlane)
	if err != nil {
		return err
	}
	err = controlPlane.Start()
	if err != nil {
		return err
	}
	config, token, err := s.render(s.opts.Config)
	if err != nil {
		return err
	}
	s.loaded = token
	err = s.syncControlPlane(config)
	if err != nil {
		return err
	}
	return s.eachNode((*Node).Start)
}

// joinCluster gives every node its role, and the certificate that they share.
func (s *Stack) joinCluster() error {
	cert, key := filepath.Join(s.Dir, "cluster.crt"), filepath.Join(s.Dir, "cluster.key")
	err := s.ControlPlane.runKong("hybrid", "gen_cert", cert, key)
	if err != nil {
		return err
	}
	addr := freeAddr()
	join := func(n *Node, settings ...string) {
		n.Settings = append(n.Settings, "KONG_CLUSTER_CERT="+cert, "KONG_CLUSTER_CERT_KEY="+key)
		n.Settings = append(n.Settings, settings...)
	}
	join(s.ControlPlane, "KONG_ROLE=control_plane", "KONG_CLUSTER_LISTEN="+addr, "KONG_NGINX_WORKER_PROCESSES=1")
	for _, n := range s.Nodes {
		n.StatusURL = "http://" + freeAddr()
		join(n, "KONG_ROLE=data_plane", "KONG_CLUSTER_CONTROL_PLANE="+addr,
			"KONG_STATUS_LISTEN="+n.StatusURL[len("http://"):], "KONG_STATUS_ERROR_LOG="+n.logFile())
	}
	return os.Chmod(key, 0o644) // a node may have another user
}

// syncControlPlane has decK give the control plane a rendered configuration.
func (s *Stack) syncControlPlane(config string) error {
	err := os.WriteFile(s.configFile(), []byte(config), 0o644)
	if err != nil {
		return err
	}
	deck := exec.Command("deck", "gateway", "sync", s.configFile())
	deck.Dir = s.Dir
	deck.Env = []string{"DECK_ANALYTICS=off", "DECK_KONG_ADDR=" + s.ControlPlane.AdminURL, "HOME=" + s.Dir}
	out, err := deck.CombinedOutput()
	if err != nil {
		return fmt.Errorf("deck gateway sync: %w\n%s", err, out)
	}
	return nil
}
