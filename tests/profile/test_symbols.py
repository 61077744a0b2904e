import pytest

from perfkit.analysis.symbols import kind_of
from perfkit.perf.sampling import parse_report, short_name
from perfkit.record.profile import Symbol

FALLBACK = (
    "_ZZZN2at6native7cpublas12_GLOBAL__N_117cpublas_gemm_implEN3c1010ScalarTypeENS0_13TransposeTypeES5_lllRKNS3_"
    "6ScalarEPKvlSA_lS8_PvlENKUlvE_clEvENKUlvE9_clEv"
)


@pytest.mark.parametrize(
    ("library", "symbol", "kind"),
    [
        ("libopenblasp-r0.3.29.so", "sgemm_kernel_RISCV64_GENERIC", "generic BLAS"),
        ("libopenblasp-r0.3.29.so", "sgemm_kernel_RISCV64_ZVL256B", "tuned BLAS"),
        ("libopenblas.so.0", "sgemm_itcopy_HASWELL", "tuned BLAS"),
        ("libopenblas.so.0", "sgemm_kernel", "BLAS"),
        ("libopenblas.so.0", "blas_thread_server", "OpenMP spin"),
        ("libblas.so.3.12.1", "sgemm_", "generic BLAS"),
        ("libtorch_cpu.so", "mkl_blas_def_sgemm_kernel_0_zen", "tuned BLAS"),
        ("libtorch_cpu.so", "at::native::cpublas::cpublas_gemm_impl", "ATen fallback"),
        ("libtorch_cpu.so", "at::native::AVX2::bf16_dot_with_fp32_arith", "ATen fallback"),
        ("libtorch_cpu.so", "dnnl::impl::cpu::x64::jit_uni_reorder_t::execute", "oneDNN"),
        ("libtorch_cpu.so", "Sleef_finz_expf8_u10avx2", "tuned kernel"),
        ("libsleef.so.3", "Sleef_expf1_u10purecfma", "scalar libm"),
        ("libtorch_cpu.so.2.6.0", "", "ATen"),
        ("libm.so.6", "erff", "scalar libm"),
        ("libmvec.so.1", "", "tuned kernel"),
        ("libgomp-a34b3233.so.1", "", "OpenMP spin"),
        ("python3.13", "", "Python"),
        ("libc.so.6", "_int_malloc", "allocator"),
        ("[kernel]", "free_unref_page", "Linux"),
        ("libmine.so", "expand", "other"),
    ],
)
def test_symbols_are_classed(library, symbol, kind):
    assert kind_of(library, symbol) == kind


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        (FALLBACK, "at::native::cpublas::cpublas_gemm_impl"),
        ("_ZN3c109alloc_cpuEm.cold", "c10::alloc_cpu"),
        ("_Znwm", "operator new"),
        ("_Z3addIiET_S0_", "add"),
        ("_Znot_mangled", "_Znot_mangled"),
    ],
)
def test_names_lose_their_arguments(symbol, name):
    assert short_name(symbol) == name


def test_addresses_and_light_symbols_are_summed_by_library():
    lines = [f" 1.00%\t 5 \tlibgomp.so.1  \t[.] 0x{address:016x}" for address in range(30)]
    lines += [f" 0.01%\t 1 \tlib{n % 90}.so\t[.] function_{n}" for n in range(900)]
    symbols = parse_report("\n".join(lines))
    assert Symbol("libgomp.so.1", "", 150) in symbols
    assert sum(symbol.samples for symbol in symbols) == 1050
    assert len(symbols) < 200
