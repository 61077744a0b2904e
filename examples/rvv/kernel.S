# void add_scaled(size_t n, float a, const float *x, float *y): y += a * x, strip-mined for RVV 1.0.
#
#     riscv64-linux-gnu-gcc -march=rv64gcv -shared -nostdlib -o libkernel.so kernel.S

    .text
    .globl  add_scaled
    .type   add_scaled, @function
add_scaled:
    vsetvli t0, a0, e32, m1, ta, ma
    vle32.v v1, (a1)
    vle32.v v2, (a2)
    vfmacc.vf v2, fa0, v1
    vse32.v v2, (a2)
    sub     a0, a0, t0
    slli    t0, t0, 2
    add     a1, a1, t0
    add     a2, a2, t0
    bnez    a0, add_scaled
    ret
    .size   add_scaled, . - add_scaled
