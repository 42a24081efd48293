//! The benchmark suites, one in each module.

mod cliffs;
mod cold_start;
mod files;
mod find;
mod grep;
mod instructions;
mod shell;
mod structure;
mod tool_matrix;
mod urls;
mod web;

pub const ALL_SUITES: &[&[super::Benchmark]] = &[
    grep::BENCHMARKS,
    cliffs::BENCHMARKS,
    find::BENCHMARKS,
    files::BENCHMARKS,
    structure::BENCHMARKS,
    urls::BENCHMARKS,
    shell::BENCHMARKS,
    web::BENCHMARKS,
    instructions::BENCHMARKS,
    tool_matrix::BENCHMARKS,
    cold_start::BENCHMARKS,
];
