package clitest

import (
	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kubefake "k8s.io/client-go/kubernetes/fake"
	clientgotesting "k8s.io/client-go/testing"

	"stoke.dev/stoke/pkg/cli/internal/kube"
	stokefake "stoke.dev/stoke/pkg/client/clientset/versioned/fake"
)

// Namespace is the one that a fake Cluster works in.
const Namespace = "dev"

// Cluster stores objects, and has no controller.
type Cluster struct {
	*kube.Client
	KubeFake  *kubefake.Clientset
	StokeFake *stokefake.Clientset

	writes []string
}

// NewCluster returns an empty one.
func NewCluster() *Cluster {
	c := &Cluster{KubeFake: kubefake.NewSimpleClientset(), StokeFake: stokefake.NewSimpleClientset()}
	c.Client = &kube.Client{Kube: c.KubeFake, Stoke: c.StokeFake.StokeV1(), Namespace: Namespace}
	c.KubeFake.PrependReactor("*", "*", c.record)
	c.StokeFake.PrependReactor("*", "*", c.record)
	return c
}

func (c *Cluster) record(action clientgotesting.Action) (bool, runtime.Object, error) {
	switch action.GetVerb() {
	case "create":
		action.(clientgotesting.CreateAction).GetObject().(metav1.Object).SetUID(types.UID(uuid.NewString()))
		fallthrough
	case "update", "delete":
		c.writes = append(c.writes, action.GetVerb()+" "+action.GetResource().Resource)
	}
	return false, nil, nil
}

// Writes returns those since the last call, in order, as in "create functions".
func (c *Cluster) Writes() (writes []string) {
	writes, c.writes = c.writes, nil
	return writes
}
