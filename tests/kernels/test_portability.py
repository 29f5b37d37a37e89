import llvmlite.binding as llvm
import pytest
from numba import njit, types
from numba.core.codegen import CPUCodeLibrary

from mergescope.kernels.runtime import intrinsics as machine
from mergescope.kernels.runtime import lanes
from mergescope.kernels.runtime.spans import span_of


def every_intrinsic(text, ints, longs, value):
    text, ints, longs = span_of(text), span_of(ints), span_of(longs)
    machine.store_word(text, 0, machine.load_word(text, value))
    machine.copy_bytes(text, 0, ints, 0, value)
    machine.move_bytes(text, 0, 1, value)
    machine.widen(ints, 0, text, 0)
    machine.store_bit_places(ints, 0, value, 1)
    machine.prefetch(longs, value)
    machine.store_release(ints, 0, machine.load_acquire(ints, 1))
    row = lanes.load_lanes(ints, 0)
    lanes.store_lanes(ints, 0, lanes.where(row < value, row << 1 | 1, row >> 2 & 3))
    return (
        machine.same_bytes(text, 0, text, 1, value)
        + machine.lowest_bit(machine.mask_equal(text, 0, value))
        + machine.count_bits(machine.mask_at_least(ints, 0, value))
        + machine.choose(machine.rarely(value), machine.least_of_32(ints, 0), machine.find_among_8(longs, 0, value, 7))
        + machine.shift_down(machine.times(value, value), 3)
        + lanes.lane_bits(row == value)
        + machine.fetch_and_add(longs, 0, value)
    )


def test_the_intrinsics_compile_for_arm(monkeypatch):
    # The IR as it is written, before this machine's optimizer has had its say.
    written, add = [], CPUCodeLibrary.add_ir_module
    monkeypatch.setattr(CPUCodeLibrary, "add_ir_module", lambda self, ir: (written.append(str(ir)), add(self, ir)))
    names = vars(machine) | vars(lanes)
    defined = {name for name, value in names.items() if type(value) is type(machine.times)}
    assert defined <= set(every_intrinsic.__code__.co_names)
    njit((types.uint8[::1], types.int32[::1], types.int64[::1], types.int64))(every_intrinsic)
    source = next(module for module in written if "llvm.prefetch" in module)
    assert "llvm.x86" not in source

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        arm = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine()
    except RuntimeError:
        pytest.skip("this build of llvmlite has no Arm back end")
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = arm.triple, str(arm.target_data)
    assert "prfm" in arm.emit_assembly(module)
