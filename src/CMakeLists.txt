add_library(lockstep_plan STATIC
  plan/arena_layout.cpp plan/batch_split.cpp plan/costs.cpp plan/evaluation_step.cpp
  plan/input_packet.cpp plan/lane_order.cpp plan/local_sum.cpp plan/memory_fit.cpp
  plan/memory_plan.cpp plan/model_tensors.cpp plan/reduction.cpp plan/route.cpp plan/split_head.cpp
  plan/stamps.cpp plan/sum_tree.cpp plan/training_step.cpp plan/update.cpp)
target_link_libraries(lockstep_plan PUBLIC lockstep_layers)

add_library(lockstep_train STATIC
  infer/comparison.cpp infer/evaluator.cpp infer/score.cpp infer/top_classes.cpp
  runtime/arenas.cpp runtime/executor.cpp runtime/feed.cpp runtime/heap.cpp
  runtime/initial_weights.cpp runtime/json_object.cpp runtime/log.cpp runtime/model_card.cpp
  runtime/number_text.cpp runtime/readback.cpp runtime/weights.cpp
  train/accountant.cpp train/arena_values.cpp train/checkpoint.cpp train/checkpoint_reader.cpp
  train/loop.cpp train/replicas.cpp train/run_folder.cpp train/schedule.cpp train/stop_vote.cpp
  train/trainer.cpp
  train/hooks/checkpoints.cpp train/hooks/console.cpp train/hooks/divergence.cpp
  train/hooks/metrics_log.cpp train/hooks/pausing.cpp train/hooks/summary.cpp
  train/hooks/tensorboard.cpp train/hooks/timeline.cpp train/hooks/validation.cpp
  tune/measure.cpp tune/projection.cpp tune/step_model.cpp tune/sum_probe.cpp)
target_link_libraries(lockstep_train
  PUBLIC lockstep_plan lockstep_io lockstep_mpi
  PRIVATE nlohmann_json::nlohmann_json system::xxhash Threads::Threads)

add_library(lockstep_exchange STATIC
  keras/ending.cpp keras/import.cpp keras/pointwise_layers.cpp keras/shaping_layers.cpp
  keras/translation.cpp keras/weighted_layers.cpp
  onnx/activation.cpp onnx/builder.cpp onnx/export.cpp)
target_link_libraries(lockstep_exchange PUBLIC lockstep_train)

add_library(lockstep_options STATIC
  app/wrapping.cpp
  app/options/command_line.cpp app/options/option_table.cpp app/options/options.cpp
  app/options/value_kind.cpp app/options/words.cpp)
target_link_libraries(lockstep_options PUBLIC lockstep_train PRIVATE Boost::program_options)

add_library(lockstep_app OBJECT
  app/announcements.cpp app/completion.cpp app/engines.cpp app/foreign_weights.cpp
  app/freezing.cpp app/generated_run.cpp app/pixel_scale.cpp
  app/inference.cpp app/job.cpp app/loaded_model.cpp app/main.cpp app/model_choice.cpp
  app/pictures.cpp app/prediction_text.cpp app/resuming.cpp app/script_help.cpp app/settings.cpp
  app/output_guard.cpp app/training_data.cpp app/tuning.cpp app/verified_sums.cpp app/versions.cpp
  app/commands/bench.cpp app/commands/bench_allreduce.cpp app/commands/bench_loader.cpp
  app/commands/bench_projection.cpp app/commands/bench_step.cpp app/commands/command_table.cpp
  app/commands/doctor.cpp app/commands/eval.cpp app/commands/export.cpp app/commands/inspect.cpp
  app/commands/inspect_data.cpp app/commands/inspect_model.cpp app/commands/inspect_plan.cpp
  app/commands/pack.cpp app/commands/predict.cpp app/commands/train.cpp
  app/doctor/check_inputs.cpp app/doctor/check_out.cpp app/doctor/check_placement.cpp
  app/doctor/check_software.cpp app/doctor/check_sums.cpp app/doctor/examination.cpp
  app/doctor/finding.cpp app/doctor/placement.cpp app/doctor/verdict.cpp)
target_link_libraries(lockstep_app
  PUBLIC lockstep_exchange lockstep_options PRIVATE Boost::headers system::xxhash)
target_compile_definitions(lockstep_app PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")

lockstep_build_quickly(lockstep_train HEADER common_header)

# None of this runs once per element, and -O1 builds it in half the time.
set(light $<$<CONFIG:Release>:-O1>)
lockstep_precompile(light_header HEADERS ${LOCKSTEP_COMMON_HEADERS} LIBRARIES fmt::fmt OPTIONS ${light})
foreach(target lockstep_exchange lockstep_plan lockstep_options lockstep_app)
  target_compile_options(${target} PRIVATE ${light})
  lockstep_build_quickly(${target} HEADER light_header)
endforeach()

function(lockstep_add_trainer name has_cpu)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/src/app/back_ends.cpp)
  # The CUDA module takes these three from the program, so all of their code must be in it.
  target_link_libraries(${name} PRIVATE
    -Wl,--whole-archive lockstep_mpi lockstep_api lockstep_base -Wl,--no-whole-archive
    lockstep_app $<$<BOOL:${has_cpu}>:lockstep_cpu> ${CMAKE_DL_LIBS})
  target_compile_definitions(${name} PRIVATE LOCKSTEP_HAS_CPU=$<BOOL:${has_cpu}>)
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  if(TARGET lockstep_cuda)
    add_dependencies(${name} lockstep_cuda)
  endif()
endfunction()

lockstep_add_trainer(trainer ${LOCKSTEP_CPU})
set_target_properties(trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
