package nixlprobe

// #include "driver.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"
)

type gpuBuffer struct {
	api     *C.struct_driver
	device  C.int
	context unsafe.Pointer
	start   C.uint64_t
}

func allocateOnGPU(ordinal int, size int64) (buffer, error) {
	b := &gpuBuffer{api: new(C.struct_driver)}
	if err := b.open(ordinal); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, err)
	}
	err := b.use(func() error {
		if err := b.check("cuMemAlloc", C.driver_MemAlloc_v2(b.api, &b.start, C.size_t(size))); err != nil {
			return err
		}
		return b.finish("cuMemsetD8", C.driver_MemsetD8_v2(b.api, b.start, 0, C.size_t(size)))
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoGPU, errors.Join(err, b.free()))
	}
	return b, nil
}

func (b *gpuBuffer) open(ordinal int) error {
	if why := new(reason); C.driver_load(b.api, cString("libcuda.so.1"), &why[0], C.size_t(len(why))) == nil {
		return errors.New(why.String())
	}
	if err := b.check("cuInit", C.driver_Init(b.api, 0)); err != nil {
		return err
	}
	if err := b.check(fmt.Sprintf("cuDeviceGet(%d)", ordinal), C.driver_DeviceGet(b.api, &b.device, C.int(ordinal))); err != nil {
		return err
	}
	return b.check("cuDevicePrimaryCtxRetain", C.driver_DevicePrimaryCtxRetain(b.api, &b.context, b.device))
}

func (b *gpuBuffer) address() uint64 { return uint64(b.start) }

// use makes the context current, which CUDA keeps per thread and UCX expects too.
func (b *gpuBuffer) use(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := b.check("cuCtxPushCurrent", C.driver_CtxPushCurrent_v2(b.api, b.context)); err != nil {
		return err
	}
	defer C.driver_CtxPopCurrent_v2(b.api, new(unsafe.Pointer))
	return f()
}

func (b *gpuBuffer) load(to []byte, offset int64) error {
	return b.check("cuMemcpyDtoH", C.driver_MemcpyDtoH_v2(b.api, unsafe.Pointer(&to[0]), b.start+C.uint64_t(offset), C.size_t(len(to))))
}

func (b *gpuBuffer) store(from []byte, offset int64) error {
	return b.finish("cuMemcpyHtoD", C.driver_MemcpyHtoD_v2(b.api, b.start+C.uint64_t(offset), unsafe.Pointer(&from[0]), C.size_t(len(from))))
}

// finish waits for a write, which may return before the bytes are on the GPU, where a NIC would read them.
func (b *gpuBuffer) finish(function string, status C.int) error {
	if err := b.check(function, status); err != nil {
		return err
	}
	return b.check("cuStreamSynchronize", C.driver_StreamSynchronize(b.api, nil))
}

func (b *gpuBuffer) free() (err error) {
	if b.start != 0 {
		err = b.use(func() error { return b.check("cuMemFree", C.driver_MemFree_v2(b.api, b.start)) })
	}
	return errors.Join(err, b.check("cuDevicePrimaryCtxRelease", C.driver_DevicePrimaryCtxRelease_v2(b.api, b.device)))
}

func (b *gpuBuffer) check(function string, status C.int) error {
	if status == 0 {
		return nil
	}
	var name *C.char
	C.driver_GetErrorName(b.api, status, &name)
	return fmt.Errorf("%s returned %d %s", function, status, C.GoString(name))
}
